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
for (const time of document.querySelectorAll("time")) {
  time.title = time.dateTime;
  time.textContent = localTime.format(new Date(time.dateTime));
}

// A command line or a config that is pasted for a new server's URL moves to the command's field.
const url = document.getElementById("url");
const command = document.getElementById("command");
const launch = document.querySelector('[value="STDIO"]');
url?.addEventListener("paste", (event) => {
  const text = event.clipboardData?.getData("text").trim() ?? "";
  const isEmpty = url instanceof HTMLInputElement && url.value === "";
  if (!isEmpty || !/\s|^\{/.test(text) || /^https?:/i.test(text)) return;
  if (command instanceof HTMLTextAreaElement && launch instanceof HTMLInputElement) {
    event.preventDefault();
    launch.checked = true;
    command.value = text;
    command.focus();
  }
});

// A second press would call a tool, or issue a key, twice.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.querySelector("[aria-busy]")) {
    event.preventDefault();
    return;
  }
  (event.submitter ?? form.querySelector("button"))?.setAttribute("aria-busy", "true");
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
      field.form?.requestSubmit(field.form.querySelector("button"));
    }
  } else if (event.key === "/" && !(field instanceof HTMLInputElement)) {
    const search = document.getElementById("q");
    if (search) event.preventDefault();
    search?.focus();
  }
});
