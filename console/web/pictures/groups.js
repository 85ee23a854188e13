// Gathers many nodes into a few groups, by how their names begin. A group is a stretch of the
// names in order, so its first and last name are enough to put it in an address.

/** @typedef {{key: string, name: string, members: string[]}} Group */

/** @param {string[]} names In order. @param {number} most @returns {Group[]} */
export function grouped(names, most) {
  if (names.length <= most) return names.map((name) => group([name]));
  const shared = sharedStart(names).replace(/[^-]*$/, "").length;
  const kin = runs(names, (name) => name.slice(shared).match(/^[a-z]*/)?.[0]);
  const parts = kin.length > 1 ? kin : names.map((name) => [name]);
  if (parts.length <= most) return parts.map(group);
  // Ranges say less than families do, so there are fewer of them.
  const each = Math.ceil(parts.length / Math.ceil(most / 2));
  return runs(parts, (_, at) => Math.floor(at / each)).map((some) => range(some.flat()));
}

/** @param {string[]} names @param {string} key A group's, or a node's name. */
export function membersOf(names, key) {
  const [first, last = first] = key.split("..");
  return names.filter((name) => first <= name && name <= last);
}

/** @param {string[]} members @returns {Group} */
function group(members) {
  const stem = sharedStart(members).replace(/[-\d]+$/, "");
  return members.length > 1 && stem
    ? { ...range(members), name: `${stem} (${members.length})` }
    : range(members);
}

/** @param {string[]} members @returns {Group} */
function range(members) {
  const [first, last] = [members[0], members[members.length - 1]];
  if (first === last) return { key: first, name: first, members };
  const shared = sharedStart(members).replace(/[^-]*$/, "").length;
  return {
    key: `${first}..${last}`,
    name: `${first}…${last.slice(shared)} (${members.length})`,
    members,
  };
}

/** @param {string[]} names In order. */
function sharedStart(names) {
  const [first, last] = [names[0], names[names.length - 1]];
  const differs = [...first].findIndex((letter, at) => letter !== last[at]);
  return differs < 0 ? first : first.slice(0, differs);
}

/** @template T @param {T[]} items @param {(item: T, at: number) => unknown} kind */
function runs(items, kind) {
  /** @type {T[][]} */
  const all = [];
  items.forEach((item, at) => {
    if (!at || kind(item, at) !== kind(items[at - 1], at - 1)) all.push([]);
    all[all.length - 1].push(item);
  });
  return all;
}
