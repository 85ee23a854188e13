import { audit } from "./audit.js";
import { blocks } from "./blocks.js";
import { changes } from "./changes.js";
import { denied } from "./denied.js";
import { keys } from "./keys.js";
import { links } from "./links.js";
import { nodes } from "./nodes.js";
import { operators } from "./operators.js";
import { overview } from "./overview.js";
import { requests } from "./requests.js";

/**
 * In the order of their tabs. The address of one is `#/NAME/SUBJECT?PARAMS`.
 * @type {{name: string, title: string, open: (subject: string) => import("../lib/parts.js").View}[]}
 */
export const PAGES = [
  { name: "", title: "Overview", open: overview },
  { name: "links", title: "Links", open: links },
  { name: "nodes", title: "Nodes", open: nodes },
  { name: "keys", title: "Keys", open: keys },
  { name: "denied", title: "Denied", open: denied },
  { name: "requests", title: "Requests", open: requests },
  { name: "changes", title: "Changes", open: changes },
  { name: "blocks", title: "Blocks", open: blocks },
  { name: "audit", title: "Audit", open: audit },
  { name: "operators", title: "Operators", open: operators },
];
