// Sends a file in parts, as `daybook import` does: once for its preview, and again to import it.

const POLL_MILLISECONDS = 400;
const POLLS_MAX = 9000;

const form = document.getElementById("upload");
const outcome = document.getElementById("outcome");
const progress = form.querySelector("progress");
const problem = form.querySelector("[role=alert]");

async function call(method, path, body) {
  const address = new URL(form.action);
  address.pathname += path;
  const response = await fetch(address, { method, body, headers: { "X-CSRF-Token": form.elements.csrf.value } });
  if (response.redirected) throw new Error("Your session has ended. Load the page again to sign in.");
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

function requestFor(intent) {
  const flags = [...form.querySelectorAll("[data-flag]")].filter((field) => field.value.trim());
  return {
    flags: Object.fromEntries(flags.map((field) => [field.name, field.value.trim()])),
    mapping: form.elements.mapping?.value || null,
    dry_run: !intent,
    yes: intent === "insist",
  };
}

async function sendPart(path, bytes) {
  const link = await (await call("GET", path)).json();
  const sent = await (link.url ? fetch(link.url, { method: "PUT", headers: link.headers, body: bytes }) : call("PUT", path, bytes));
  if (!sent.ok) throw new Error(`Storage refused a part of the file (${sent.status}). Try again.`);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function send(file, intent) {
  const request = { files: [{ name: file.name, size: file.size }], import: requestFor(intent) };
  const { upload, parts, part_bytes: size } = await (await call("POST", "", JSON.stringify(request))).json();
  const sha256 = [];
  for (let part = 0; part < parts; part++) {
    const bytes = await file.slice(part * size, (part + 1) * size).arrayBuffer();
    sha256.push(await sendPart(`/${upload}/parts/${part}`, bytes));
    progress.value = (part + 1) / parts;
  }
  await call("POST", `/${upload}/submit`, JSON.stringify({ sha256 }));
  progress.removeAttribute("value");
  return upload;
}

async function awaitOutcome(upload) {
  for (let poll = 0; poll < POLLS_MAX; poll++) {
    const page = new DOMParser().parseFromString(await (await call("GET", `/${upload}`)).text(), "text/html");
    const ended = page.querySelector("#upload-outcome[data-ended]");
    if (ended) return ended;
    await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
  }
  throw new Error("The file is still being read. Look at the list of imports later.");
}

// A preview holds only for the file and the choices that it was made from.
form.addEventListener("input", () => outcome.replaceChildren());

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  outcome.replaceChildren();
  problem.hidden = true;
  progress.hidden = false;
  form.inert = true;
  try {
    outcome.append(await awaitOutcome(await send(form.elements.file.files[0], event.submitter?.value)));
    outcome.firstChild.focus();
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = false;
  }
  progress.hidden = true;
  form.inert = false;
});
