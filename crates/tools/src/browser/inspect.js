// What a page says of its elements, as `Element` in desktop/src/element.rs reads it. Playwright's server runs this.
/* exported inspect */

/** @typedef {{ target: string | null, options: string[] }} Wanted A null target is the element that has the focus. */

/** @param {import("playwright-core").Page} page @param {Wanted[]} wanted */
async function inspect(page, wanted) {
  const found = [];
  for (const { target, options } of wanted) {
    if (target === null) {
      found.push(await focused(page.mainFrame()));
      continue;
    }
    const locator = page.locator(/^(f\d+)?e\d+$/.test(target) ? `aria-ref=${target}` : target);
    const count = await locator.count();
    if (count !== 1) throw new Error(`${target} matches ${count} elements of the page`);
    found.push(await locator.evaluate(describe, { options, pointed: true }));
  }
  return found;
}

/** @param {import("playwright-core").Frame} frame @returns {Promise<unknown>} */
async function focused(frame) {
  const handle = await frame.evaluateHandle(() => {
    let active = document.activeElement ?? document.documentElement;
    while (active.shadowRoot?.activeElement) active = active.shadowRoot.activeElement;
    return active;
  });
  try {
    const inner = await handle.contentFrame();
    return await (inner ? focused(inner) : handle.evaluate(describe, { options: [], pointed: false }));
  } finally {
    await handle.dispose();
  }
}

/**
 * It runs in the page, so it can use nothing else in this file.
 * @param {Element} start @param {{ options: string[], pointed: boolean }} step
 */
function describe(start, { options, pointed }) {
  const BUTTONS = "button, input[type=submit], input[type=image], input[type=button], [role=button]";
  const CONTROLS = `${BUTTONS}, a, input, textarea, select, label, summary, [onclick], [role=link], [role^=menuitem]`;
  const CARD = "[autocomplete*=cc-number], [autocomplete*=cc-csc], [autocomplete*=cc-exp]";
  const NOT_TEXT = ["button", "submit", "image", "reset", "checkbox", "radio", "file", "range", "color"];
  // Further out, a name is that of a whole region of the page.
  const WRAPPERS = 3;

  /** @param {Element | null} at @returns {Element[]} */
  const upFrom = (at) => {
    const host = at?.parentNode instanceof ShadowRoot ? at.parentNode.host : null;
    return at ? [at, ...upFrom(at.assignedSlot ?? at.parentElement ?? host)] : [];
  };
  /** A click lands on whatever is innermost at the element's centre. @param {Element} outer @returns {Element} */
  const atCentre = (outer) => {
    const { x, y, width, height } = outer.getBoundingClientRect();
    const [across, down] = [x + width / 2, y + height / 2];
    const hit = [...(outer.shadowRoot ?? outer).querySelectorAll("*")].findLast((inner) => {
      const box = inner.getBoundingClientRect();
      return box.left <= across && across < box.right && box.top <= down && down < box.bottom;
    });
    return hit?.shadowRoot ? atCentre(hit) : (hit ?? outer);
  };
  /** @param {Element} at */
  const takesText = (at) =>
    at instanceof HTMLInputElement
      ? !NOT_TEXT.includes(at.type)
      : at instanceof HTMLTextAreaElement || (at instanceof HTMLElement && at.isContentEditable);
  /** @param {Element | null | undefined} at */
  const textOf = (at) => (at instanceof HTMLElement ? at.innerText : at?.textContent);
  /** @param {Element} at */
  const ariaOf = (at) => {
    const root = /** @type {Document} */ (at.getRootNode());
    const ids = at.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
    return [at.getAttribute("aria-label"), ...ids.map((id) => textOf(root.getElementById(id)))];
  };
  /** @param {(string | null | undefined)[]} said */
  const joined = (said) => [...new Set(said.map((part) => part?.replace(/\s+/g, " ").trim()).filter(Boolean))].join(" ");
  /** What a field holds is never part of it. @param {Element | undefined} at */
  const labelOf = (at) => {
    if (!at || at === document.body || at === document.documentElement) return "";
    const said = ariaOf(at);
    if (at instanceof HTMLSelectElement) {
      const chosen = [...at.options].filter((one) => options.includes(one.value) || options.includes(one.label));
      said.push(...chosen.map((one) => one.label));
    } else {
      said.push(...[...(Reflect.get(at, "labels") ?? [])].map(textOf));
      if (at instanceof HTMLInputElement && at.matches(BUTTONS)) said.push(at.value);
      if (!takesText(at)) said.push(textOf(at), at.shadowRoot?.textContent, at.querySelector("svg title")?.textContent);
      said.push(at.querySelector("[alt]")?.getAttribute("alt"), at.querySelector("[aria-label]")?.ariaLabel);
    }
    said.push(...["title", "alt", "placeholder"].map((name) => at.getAttribute(name)));
    // An icon with no words has only the names that its author gave it.
    if (!/\p{L}{2}/u.test(said.join(" "))) {
      const names = [at, at.firstElementChild].flatMap((one) => ["id", "name", "class"].map((n) => one?.getAttribute(n)));
      said.push(...names.map((name) => name?.replace(/([a-z])([A-Z])/g, "$1 $2")));
    }
    return joined(said).slice(0, 300).toWellFormed();
  };
  /**
   * A script can make a button of any element, so the names of those that a click passes through count too.
   * @param {Element} inner @param {Element} control
   */
  const namesAround = (inner, control) => {
    const path = upFrom(inner).filter((at) => at !== document.body && at !== document.documentElement);
    const outer = upFrom(control).filter((at) => path.includes(at) && !(at instanceof SVGElement));
    const isControl = control.matches(CONTROLS);
    const passed = path.slice(0, path.indexOf(isControl ? control : (outer.slice(0, WRAPPERS).at(-1) ?? control)) + 1);
    // The hand is inherited, so the outermost element that shows it is the one that is meant to be clicked.
    const meant = isControl ? undefined : passed.findLast((at) => getComputedStyle(at).cursor === "pointer");
    return [...passed.flatMap((at) => [...ariaOf(at), at.getAttribute("title")]), labelOf(meant)];
  };
  /** @param {Element} at */
  const isSubmit = (at) =>
    (at instanceof HTMLButtonElement || at instanceof HTMLInputElement) && ["submit", "image"].includes(at.type);

  const inner = pointed && !takesText(start) ? atCentre(start) : start;
  if (inner instanceof HTMLIFrameElement) throw new Error("the step would land in a frame");
  const control = takesText(inner) ? inner : (upFrom(inner).find((at) => at.matches(CONTROLS)) ?? start);
  const element = (control instanceof HTMLLabelElement && control.control) || control;
  const [editable, submits] = [takesText(element), isSubmit(element)];
  const owner = submits || editable || element instanceof HTMLInputElement ? Reflect.get(element, "form") : null;
  let form = {};
  if (owner instanceof HTMLFormElement) {
    // A field named "method" or "elements" hides the form's own property.
    const fields = [...Reflect.get(HTMLFormElement.prototype, "elements", owner)];
    const button = submits ? element : fields.find(isSubmit);
    const method = button?.getAttribute("formmethod") ?? owner.getAttribute("method");
    form = { button: labelOf(button), posts: method?.toLowerCase() === "post", card: fields.some((f) => f.matches(CARD)) };
  } else if (editable) {
    // With no form, Enter usually does what a button beside the field does.
    const near = upFrom(element).slice(1, 4).find((at) => at !== document.body && at.querySelector(BUTTONS));
    const beside = near && near !== document.documentElement ? [...near.querySelectorAll(BUTTONS)] : [];
    form = { button: beside.slice(0, 8).map(labelOf).join(", ") };
  }
  const password = element.matches("input[type=password], [autocomplete*=password], [autocomplete*=one-time-code]");
  const own = labelOf(element);
  const around = pointed && !editable ? namesAround(inner, control).filter((name) => !own.includes(joined([name]))) : [];
  const label = joined([joined(around).slice(0, 300).toWellFormed(), own]);
  const facts = { label, editable, password, card: element.matches(CARD), submits, form };
  return { site: location.host || "a frame", address: location.href, element: facts };
}
