/* Preloaded into a process, to fill its disk or kill it at an exact moment, without privileges.
 *
 *   SABOTEUR_KILL_AT=N       SIGKILL in place of the Nth write or sync to a file
 *   SABOTEUR_FULL_AT=N       that write, and every later one, fails with ENOSPC
 *   SABOTEUR_FULL_WHILE=PATH writes fail with ENOSPC for as long as PATH exists
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static atomic_long calls;

static int has_reached(const char *variable, long call) {
    const char *limit = getenv(variable);
    return limit && call >= atol(limit);
}

/* Counts the call, and says whether the disk is full. Pipes, sockets and logs are left alone. */
static int is_full(int file) {
    struct stat about;
    if (file <= STDERR_FILENO || fstat(file, &about) || !S_ISREG(about.st_mode)) return 0;
    long call = ++calls;
    if (has_reached("SABOTEUR_KILL_AT", call)) kill(getpid(), SIGKILL);
    const char *flag = getenv("SABOTEUR_FULL_WHILE");
    return has_reached("SABOTEUR_FULL_AT", call) || (flag && !access(flag, F_OK));
}

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define UNLESS_FULL(file, call) (is_full(file) ? (errno = ENOSPC, -1) : (call))

ssize_t write(int file, const void *bytes, size_t count) {
    return UNLESS_FULL(file, REAL(write)(file, bytes, count));
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
    return UNLESS_FULL(file, REAL(pwrite)(file, bytes, count, offset));
}

#ifdef __GLIBC__
ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    return UNLESS_FULL(file, REAL(pwrite64)(file, bytes, count, offset));
}
#endif

int fsync(int file) {
    is_full(file);
    return REAL(fsync)(file);
}
