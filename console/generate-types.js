// Writes api.d.ts from the OpenAPI document of the smm-control that cargo has built.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import generate, { astToString } from "openapi-typescript";

const control = resolve("..", process.env.CARGO_TARGET_DIR ?? "target", "debug/smm-control");
const document = JSON.parse(execFileSync(control, ["openapi"], { maxBuffer: Infinity }));
const types = await generate(document, { rootTypes: true, rootTypesNoSchemaPrefix: true });
writeFileSync("api.d.ts", `${astToString(types)}\nexport as namespace Api;\n`);
