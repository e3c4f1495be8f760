// An element with data-from is filled from the element of the same id there: once, or data-every so many seconds.

const keepCurrent = document.getElementById("keep-current");
keepCurrent?.parentElement.removeAttribute("hidden");

async function fill(element) {
  const answer = await fetch(element.dataset.from);
  if (!answer.ok) throw new Error(answer.statusText);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById(element.id);
  if (isInUse(element) || fresh.textContent === element.textContent) return;
  const focused = element.contains(document.activeElement) && document.activeElement.textContent;
  element.className = fresh.className;
  element.replaceChildren(...fresh.childNodes);
  dispatchEvent(new Event("filled"));
  [...element.querySelectorAll("a, button, summary")].find((each) => each.textContent === focused)?.focus({ preventScroll: true });
}

function isInUse(element) {
  const selection = getSelection();
  return element.querySelector("details[open]") || (!selection.isCollapsed && element.contains(selection.anchorNode));
}

async function follow(element, waitS) {
  await new Promise((wake) => setTimeout(wake, waitS * 1000));
  if (!document.hidden && keepCurrent?.checked !== false) {
    document.getElementById("stale").hidden = await fill(element).then(() => true, () => false);
  }
  follow(element, element.dataset.every);
}

for (const element of document.querySelectorAll("[data-from]")) {
  // Through Kafka, what somebody has just done is stored a moment later.
  if (element.dataset.every) follow(element, location.hash ? 2 : element.dataset.every);
  else fill(element).catch(() => {}); // Its link stays.
}

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select, textarea")) {
    event.preventDefault();
    document.querySelector("[type=search]")?.focus();
  }
});
