import { pointerTo, type Location, type Path, type Position } from "../diagnostic.js";
import { formatPath } from "../syntax/reference.js";
import type { YamlFile } from "../yaml.js";
import type { Finding, Site } from "./site.js";

/** These are about the presence of a member, rather than about its value. */
const AT_THE_KEY = new Set(["W604", "V106", "W616"]);

export function locationOf(finding: Finding, document: Site, locate: YamlFile["locate"] | undefined): Location {
  const { path } = finding.site;
  return {
    ...ownersOf(path, document),
    path: pointerTo(path),
    ...finding.details,
    ...(locate && sharpen(locate(path, AT_THE_KEY.has(finding.code) ? "key" : "value"), finding)),
  };
}

function ownersOf(path: Path, document: Site): Location {
  const [workflow, list, step] = path;
  if (typeof workflow !== "string") return {};
  if (list !== "steps" || typeof step !== "number") return { workflow, ...fieldOf(path.slice(1)) };
  const capability = document.at(workflow).at(list).at(step).at("capability").value;
  return { workflow, step, ...(typeof capability === "string" && { capability }), ...fieldOf(path.slice(3)) };
}

function fieldOf(path: Path): Location {
  return path.length > 0 ? { field: formatPath("", [...path]).replace(/^\./, "") } : {};
}

/** Moves from the start of a string to the fault inside it, where the file spells that part as it is read. */
function sharpen(position: Position, { site: { value }, details: { column, ref } }: Finding): Position {
  if (typeof value !== "string" || (column ?? ref) === undefined) return position;
  const rest = Array.from(position.source)
    .slice(position.col - 1)
    .join("");
  const [needle, inside] = column !== undefined && rest.includes(value) ? [value, column - 1] : [ref, 0];
  const found = needle ? rest.indexOf(needle) : -1;
  return found < 0 ? position : { ...position, col: position.col + Array.from(rest.slice(0, found)).length + inside };
}
