// What concerns the whole hub.

import { Problem, all, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { action, empty } from "../lib/parts.js";
import { explain } from "../lib/words.js";
import { caSection } from "./ca.js";
import { hubSection } from "./hubs.js";
import { addTarget, targetSection } from "./notifications.js";

/** @returns {import("../lib/parts.js").View} */
export function hub() {
  return {
    actions: may("admin") && action("Add target", addTarget, "primary"),
    async load() {
      try {
        const [targets, hubs, ca] = await Promise.all([
          all("/notifications", {}),
          get("/hubs"),
          get("/ca"),
        ]);
        return [targetSection(targets), hubSection(hubs), caSection(ca)];
      } catch (error) {
        if (!(error instanceof Problem && error.status === 403)) throw error;
        return empty("This page is not yours to see", "", h("p", {}, explain(error)));
      }
    },
  };
}
