import { access } from "./access.js";
import { audit } from "./audit.js";
import { blocks } from "./blocks.js";
import { changes } from "./changes.js";
import { denied } from "./denied.js";
import { flows } from "./flows.js";
import { hub } from "./hub.js";
import { keys } from "./keys.js";
import { links } from "./links.js";
import { nodes } from "./nodes.js";
import { operators } from "./operators.js";
import { overview } from "./overview.js";
import { requests } from "./requests.js";

/**
 * In the order of their tabs. The address of one is `#/NAME/SUBJECT?PARAMS`. An operator sees the tab
 * if it has one of the rights that it `needs`.
 * @type {{name: string, title: string, needs?: Api.Right[], open: (subject: string) => import("../lib/parts.js").View}[]}
 */
export const PAGES = [
  { name: "", title: "Overview", open: overview },
  { name: "links", title: "Links", open: links },
  { name: "nodes", title: "Nodes", open: nodes },
  { name: "keys", title: "Keys", needs: ["read", "enrol", "cut"], open: keys },
  { name: "denied", title: "Denied", needs: ["read"], open: denied },
  { name: "requests", title: "Requests", open: requests },
  { name: "changes", title: "Changes", needs: ["read", "apply"], open: changes },
  { name: "blocks", title: "Blocks", open: blocks },
  { name: "audit", title: "Audit", needs: ["read"], open: audit },
  { name: "access", title: "Access", needs: ["read"], open: access },
  { name: "flows", title: "Flows", needs: ["read"], open: flows },
  { name: "operators", title: "Operators", needs: ["read"], open: operators },
  { name: "hub", title: "Hub", needs: ["read"], open: hub },
];
