// The three ways to name nodes: by name, as `tag:NAME`, and as `*` for all.

/** @param {string} selector */
export function isName(selector) {
  return selector !== "*" && !selector.startsWith("tag:");
}

/** Every selector that names it. @param {Api.Node} node */
export function selectorsOf({ nodeId, tags = [] }) {
  return ["*", nodeId, ...tags.map((tag) => `tag:${tag}`)];
}

/** @param {string} selector @param {Api.Node} node */
export function matches(selector, node) {
  return selectorsOf(node).includes(selector);
}

/** Those in use, in order. @param {{tags?: string[]}[]} holders */
export function tagsOf(holders) {
  return [...new Set(holders.flatMap(({ tags = [] }) => tags))].sort();
}

/**
 * How many Links two ends stand for. A resource is never a source, and no node has a Link to
 * itself or to a resource that it serves.
 * @param {{source: string, target: string}} ends @param {Api.Node[]} nodes
 */
export function linksBetween({ source, target }, nodes) {
  const able = nodes.filter((node) => !node.resource && matches(source, node));
  const sources = new Set(able.map((node) => node.nodeId));
  if (target === "hub") return sources.size;
  const targets = nodes.filter((node) => matches(target, node));
  const own = targets.filter((node) => sources.has(node.resource?.via ?? node.nodeId));
  return sources.size * targets.length - own.length;
}
