// The box in which a message is typed, and the keys that go with it.

/** @param {Element} box */
const draftKey = (box) => `${location.pathname} ${box.id}`;

export function listenToComposers() {
  document.addEventListener("keydown", (event) => {
    if (event.isComposing || event.repeat) return;
    const box = event.target;
    // A phone's keyboard has no Shift-Enter, so there Enter is a new line.
    const sends = event.key === "Enter" && !event.shiftKey && (event.ctrlKey || event.metaKey || !matchMedia("(pointer: coarse)").matches);
    if (sends && box instanceof HTMLTextAreaElement && box.closest(".composer")) {
      event.preventDefault();
      box.form?.requestSubmit();
    } else if (event.key === "Escape" && !document.querySelector("dialog[open]")) {
      /** @type {HTMLFormElement | null} */ (document.querySelector("form#pause-now"))?.requestSubmit();
    }
  });
  document.addEventListener("input", ({ target }) => {
    const isBox = target instanceof HTMLTextAreaElement || target instanceof HTMLInputElement;
    if (isBox && "draft" in target.dataset) sessionStorage.setItem(draftKey(target), target.value);
  });
  document.addEventListener("change", offerResults);
  // The choice may have been made before this module came.
  offerResults();
  document.addEventListener("sent", (event) => {
    const form = /** @type {HTMLFormElement} */ (event.target);
    for (const box of form.querySelectorAll("textarea")) {
      // What was typed while the message was on its way is the start of the next.
      const sent = String(/** @type {CustomEvent} */ (event).detail[box.name] ?? "");
      if (form.matches(".composer") && box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
      sessionStorage.setItem(draftKey(box), form.matches(".composer") ? box.value : "");
    }
  });
}

/** A review's result belongs to the choice "it completed", and is not sent with the other. */
function offerResults() {
  for (const choice of document.querySelectorAll("fieldset:has([type=radio][value=completed])")) {
    for (const result of choice.querySelectorAll("textarea")) result.disabled = !choice.querySelector("[value=completed]:checked");
  }
}

/** What was typed outlasts a reload. */
export function restoreDrafts() {
  for (const box of [...document.querySelectorAll("textarea"), ...document.querySelectorAll("input")]) {
    if ("draft" in box.dataset) box.value ||= sessionStorage.getItem(draftKey(box)) ?? "";
  }
}
