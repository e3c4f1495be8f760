// What forms gain from a script. They all work without it.

// A proxy whose login has expired drops what was posted. The tab keeps it until a page says that it was done.
const UNSENT = "gpusleuth-unsent";
const actions = () => [...document.querySelectorAll("details form[method=post]")];
const pathOf = (form) => new URL(form.action).pathname;

addEventListener("submit", ({ target }) => {
  if (!actions().includes(target)) return;
  sessionStorage.setItem(UNSENT, JSON.stringify({ path: pathOf(target), fields: [...new FormData(target)] }));
});

function restoreUnsent() {
  const { path, fields } = JSON.parse(sessionStorage.getItem(UNSENT) ?? "{}");
  const form = actions().find((each) => pathOf(each) === path);
  const isDone = document.getElementById("done");
  if (form || isDone) sessionStorage.removeItem(UNSENT);
  if (!form || isDone) return;
  for (const [name, value] of fields) if (form.elements[name]) form.elements[name].value = value;
  form.closest("details").open = true;
  form.elements.note.focus();
}
restoreUnsent();

addEventListener("keydown", ({ key, target }) => {
  const opened = key === "Escape" && target.closest?.(".buttons details[open]");
  if (!opened) return;
  opened.open = false;
  opened.querySelector("summary").focus();
});

// Files may be dropped anywhere on the page of `why`. Too much is refused before it is sent.
const upload = document.getElementById("upload");
if (upload) {
  const { log, files } = upload.elements;
  const checkSize = () => {
    const size = new Blob([log.value.replaceAll("\n", "\r\n"), ...files.files]).size; // As a form sends it.
    const { largest, mostFiles, tooLarge } = upload.dataset;
    const tooMany = files.files.length > mostFiles ? `The page takes ${mostFiles} files at most.` : "";
    files.setCustomValidity(size > largest ? tooLarge : tooMany);
  };
  upload.addEventListener("change", checkSize);
  addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    files.files = event.dataTransfer.files;
    checkSize();
    upload.requestSubmit();
  });
}
