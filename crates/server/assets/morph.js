// Makes part of the page match new markup, and leaves alone what the person is doing in it.

/** @param {string} html */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/**
 * An element with an id keeps its node wherever it moves, and with it what was typed, opened or scrolled.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  const focused = document.activeElement;
  const known = new Map([...old.querySelectorAll("[id]")].map((element) => [element.id, element]));
  const around = [...old.querySelectorAll("article, #dock")].findLast((element) => element.contains(focused));
  update(old, fresh, known);
  if (around instanceof HTMLElement && !focused?.isConnected) {
    // Not the next button, which the key that has just been pressed might also press.
    around.tabIndex = -1;
    around.focus({ preventScroll: true });
  } else if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh
 * @param {Map<string, Element>} known
 */
function update(old, fresh, known) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || (name === "tabindex" && value === null) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.matches("textarea, [data-keep]")) return;

  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const id = child instanceof Element ? child.id : "";
    const fits = next?.nodeName === child.nodeName && !(next instanceof Element && next.id);
    const node = (id ? known.get(id) : fits && next) || child.cloneNode(false);
    known.delete(id);
    // Whatever is leaving goes first, so that the node stays where it is. A move would cost it the keyboard.
    while (next && next !== node && node.parentNode === old) {
      const leaving = next;
      next = next.nextSibling;
      leaving.remove();
    }
    if (node === next) next = node.nextSibling;
    else old.insertBefore(node, next);
    if (!node.firstChild && node instanceof Element && child instanceof Element && node.matches("textarea, [data-keep]")) {
      node.append(...child.childNodes);
    }
    // It may take a later sibling for itself.
    const marker = old.insertBefore(document.createComment(""), next);
    update(node, child, known);
    next = marker.nextSibling;
    marker.remove();
  }
  while (next) {
    const leaving = next;
    next = next.nextSibling;
    leaving.remove();
  }
}
