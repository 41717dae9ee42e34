// Conveniences only: every page works without this file.

/**
 * Copies an element's text. Over plain HTTP there is no clipboard, so the text is selected.
 * @param {HTMLButtonElement} button
 * @param {HTMLElement} source
 */
async function copy(button, source) {
  try {
    await navigator.clipboard.writeText(source.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    getSelection()?.selectAllChildren(source);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

for (const button of document.querySelectorAll("button")) {
  const source = button.dataset.copy && document.getElementById(button.dataset.copy);
  if (source) {
    button.hidden = false;
    button.addEventListener("click", () => copy(button, source));
  }
}

const localTime = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
});
const fullLocalTime = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" });
for (const time of document.querySelectorAll("time")) {
  const moment = new Date(time.dateTime);
  time.title = fullLocalTime.format(moment);
  time.textContent = localTime.format(moment);
}

for (const title of document.querySelectorAll("title[data-time]")) {
  const start = localTime.format(new Date(title.getAttribute("data-time") ?? ""));
  title.textContent = `${title.getAttribute("data-before")} ${start}`;
}

/**
 * Sends a config file with a form, which then shows what the file holds.
 * @param {HTMLFormElement} form
 * @param {File | undefined} file
 */
async function sendFile(form, file) {
  if (!file) return;
  const bytes = new Uint8Array(await file.arrayBuffer());
  // Windows PowerShell saves UTF-16, with a byte-order mark.
  const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0] ?? 0] ?? "utf-8";
  const values = { config: new TextDecoder(encoding).decode(bytes), fileName: file.name };
  for (const [name, value] of Object.entries(values)) {
    const field = form.elements.namedItem(name);
    if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) field.value = value;
  }
  form.submit();
}

const picker = document.getElementById("file");
if (picker instanceof HTMLInputElement && picker.form) {
  const form = picker.form;
  document.getElementById("dropping-hint")?.removeAttribute("hidden");
  document.getElementById("pick")?.addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => sendFile(form, picker.files?.[0]));
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    form.classList.add("dropping");
  });
  document.addEventListener("dragleave", () => form.classList.remove("dropping"));
  document.addEventListener("drop", (event) => {
    const file = event.dataTransfer?.files[0];
    if (file) event.preventDefault();
    sendFile(form, file);
  });
}

// A command line or a config that is pasted for a new server's URL moves to the command's field.
const url = document.getElementById("url");
const command = document.getElementById("command");
const launch = document.querySelector('[value="STDIO"]');
url?.addEventListener("paste", (event) => {
  const text = event.clipboardData?.getData("text").trim() ?? "";
  const isEmpty = url instanceof HTMLInputElement && url.value === "";
  if (!isEmpty || !/\s|^[{["]/.test(text) || /^["'<`]?https?:/i.test(text)) return;
  if (command instanceof HTMLTextAreaElement && launch instanceof HTMLInputElement) {
    event.preventDefault();
    launch.checked = true;
    command.value = text;
    command.focus();
  }
});

// The next page can load between the two clicks of a double click. The second must not press
// whichever button has come to lie under the pointer.
const DOUBLE_CLICK_MS = 1000;
const DOUBLE_CLICK_PIXELS = 8;
document.addEventListener("click", (event) => {
  const isKeyboard = event.detail === 0;
  if (isKeyboard || !(event.target instanceof Element) || !event.target.closest("a, button")) return;
  const last = JSON.parse(sessionStorage.getItem("click") ?? "{}");
  const [time, x, y] = [performance.timeOrigin + event.timeStamp, event.screenX, event.screenY];
  const sends = event.target.closest("form[method=post] button") !== null;
  const isNear = Math.hypot(x - last.x, y - last.y) < DOUBLE_CLICK_PIXELS;
  const isSecond = event.detail > 1 || (isNear && time - last.time < DOUBLE_CLICK_MS);
  if (isSecond && (sends || last.sends)) event.preventDefault();
  else sessionStorage.setItem("click", JSON.stringify({ time, x, y, sends }));
});

// Where a page is the direct answer to a form, reloading it or going back to it sends nothing.
history.replaceState(null, "", location.href);

/**
 * The button that Enter presses in a field: the next one that sends its form, or else the first.
 * @param {HTMLFormElement} form
 * @param {Element} field
 */
function submitterFor(form, field) {
  const buttons = [...form.querySelectorAll("button")].filter((button) => button.type === "submit");
  const follows = Node.DOCUMENT_POSITION_FOLLOWING;
  return buttons.find((button) => field.compareDocumentPosition(button) & follows) ?? buttons[0];
}

// A form that is on its way shows that, and is not sent again.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.querySelector("[aria-busy]")) {
    event.preventDefault();
    return;
  }
  (event.submitter ?? submitterFor(form, form))?.setAttribute("aria-busy", "true");
});

/** Frees the forms after the Back button, or after Escape has stopped a request. */
function release() {
  for (const busy of document.querySelectorAll("[aria-busy]")) busy.removeAttribute("aria-busy");
}
addEventListener("pageshow", release);

document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (event.key === "Escape") {
    release();
  } else if (field instanceof HTMLTextAreaElement) {
    const isOneLine = field.classList.contains("line") && !event.shiftKey;
    if (event.key === "Enter" && !event.isComposing && (isOneLine || event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      field.form?.requestSubmit(submitterFor(field.form, field));
    }
  } else if (event.key === "/" && !(field instanceof HTMLInputElement)) {
    const search = document.getElementById("q");
    if (search) event.preventDefault();
    search?.focus();
  }
});
