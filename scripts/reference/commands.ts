import type { Command } from "commander";
import { buildProgram } from "../../src/cli/program.js";
import { code } from "./markdown.js";

export function commandsPage(): string[] {
  return [
    "# Commands",
    "This is the `--help` of every command. [Command line](cli.md) has the rules that they share.",
    ...sectionsOf(buildProgram(), "invoq"),
  ];
}

function sectionsOf(command: Command, name: string): string[] {
  const below = command.commands.flatMap((child) => sectionsOf(child, `${name} ${child.name()}`));
  return [`## ${code(name)}`, `\`\`\`text\n${helpOf(command)}\n\`\`\``, ...below];
}

/** Only `outputHelp` includes the examples. */
function helpOf(command: Command): string {
  let help = "";
  command
    .configureHelp({ helpWidth: 110, showGlobalOptions: false })
    .configureOutput({ writeOut: (text) => (help += text), getOutHasColors: () => false })
    .outputHelp();
  return help.trim();
}
