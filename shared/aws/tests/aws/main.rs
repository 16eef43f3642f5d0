mod emulator;
mod scripted;
