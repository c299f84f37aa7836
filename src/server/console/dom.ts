// Builds and updates the page. A string only ever becomes a text node.

/** Characters that draw nothing, or that move others around. */
const UNSEEN = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;
const SVG_TAGS = ["svg", "rect"];

/** An element. Children may be nested lists; `null`, `undefined` and `false` are left out. */
export function h(tag, { onclick = null, ...attributes } = {}, ...children) {
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (isGiven(value)) element.setAttribute(name, value);
  element.onclick = onclick;
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

function isGiven(value) {
  return value !== null && value !== undefined && value !== false;
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter(isGiven)
    .flatMap((child) => (child instanceof Element ? child : visibleText(String(child))));
}

function visibleText(text) {
  return text.split(UNSEEN).flatMap((part, index) => {
    if (index % 2 === 0) return part ? document.createTextNode(part) : [];
    if (part === "\n") return [h("span", { class: "return" }, "↵"), h("br")];
    return h("mark", {}, `U+${part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`);
  });
}

/**
 * Gives `parent` these children, and keeps the nodes that it has where it can, so that focus, selections and half-typed
 * notes outlast a refresh. An element with a `data-key` is only ever reused for the same key.
 */
export function update(parent, ...children) {
  const focused = document.activeElement;
  const fallbacks = [focused.closest("article"), parent];
  patchChildren(parent, nodesOf(children));
  if (!focused.isConnected) fallbacks.find((element) => element?.isConnected).focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
  const kindOf = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    if (!spare.get(kindOf(node))?.push(node)) spare.set(kindOf(node), [node]);
  }
  const nodes = wanted.map((node) => patch(spare.get(kindOf(node))?.pop(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function patch(node, wanted) {
  if (!node) return wanted;
  if (!(node instanceof Element)) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  // Whether a <details> is open is the reader's to say.
  const gone = node.getAttributeNames().filter((name) => name !== "open" && !wanted.hasAttribute(name));
  for (const name of gone) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes)
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  node.onclick = wanted.onclick;
  patchChildren(node, [...wanted.childNodes]);
  return node;
}
