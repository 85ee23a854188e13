// Builds and updates elements. A string is always text, never markup.

/** @typedef {Node | string | null | undefined | false | Children} Child */
/** @typedef {{length: number, [index: number]: Child}} Children An array of them. */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes A function is a handler, as in `onclick`.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes `parent` hold the like of `children`, keeping the elements that it can, and so the focus,
 * the selection and a click in progress. An element with `data-key` never turns into another.
 * In a parent with `data-held` no child moves: one that is not wanted stays, with `data-gone`, and
 * new ones join at the end.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const spare = byIdentity([...parent.childNodes]);
  const result = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? update(old, node) : node;
  });
  const unwanted = [...spare.values()].flat();
  if (parent.hasAttribute("data-held")) {
    unwanted.forEach((node) => node instanceof Element && node.setAttribute("data-gone", ""));
    return parent.append(...result.filter((node) => node.parentNode !== parent));
  }
  unwanted.forEach((node) => parent.removeChild(node));
  result.forEach((node, index) => {
    const there = parent.childNodes[index] ?? null;
    if (there !== node) parent.insertBefore(node, there);
  });
}

/** @type {WeakMap<Node, Attributes>} */
const given = new WeakMap();

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (old instanceof Element && fresh instanceof Element) {
    const gone = Object.keys(given.get(old) ?? {}).map((name) => [name, null]);
    assign(old, { ...Object.fromEntries(gone), ...given.get(fresh) });
    old.removeAttribute("data-gone");
    patch(old, [...fresh.childNodes]);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
  return old;
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  assign(element, attributes);
  element.append(...nodes(children));
  return element;
}

/** @param {Element} element @param {Attributes} attributes */
function assign(element, attributes) {
  given.set(element, attributes);
  for (const [name, value] of Object.entries(attributes)) {
    const text = value === true ? "" : String(value);
    if (name.startsWith("on")) Reflect.set(element, name, value);
    else if (value == null || value === false) element.removeAttribute(name);
    else if (element.getAttribute(name) !== text) element.setAttribute(name, text);
    // A control that has been used no longer follows these attributes.
    if (name === "checked" || name === "selected") Reflect.set(element, name, !!value);
  }
}

/** @param {Child[]} children @returns {Node[]} */
function nodes(children) {
  return children.flatMap((child) => {
    if (!child) return [];
    if (typeof child === "string") return new Text(child);
    return child instanceof Node ? child : nodes(Array.from(child));
  });
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${given.get(node)?.["data-key"] ?? ""}`;
}

/** @param {Node[]} all */
function byIdentity(all) {
  /** @type {Map<string, Node[]>} */
  const groups = new Map();
  for (const node of all) {
    const group = groups.get(identity(node)) ?? [];
    group.push(node);
    groups.set(identity(node), group);
  }
  return groups;
}
