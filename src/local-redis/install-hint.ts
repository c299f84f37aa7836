import { existsSync } from "node:fs";

const BY_RELEASE_FILE = [
  ["/etc/debian_version", "sudo apt-get install redis-server"],
  ["/etc/fedora-release", "sudo dnf install valkey"],
  ["/etc/redhat-release", "sudo dnf install redis"],
  ["/etc/alpine-release", "sudo apk add redis"],
  ["/etc/arch-release", "sudo pacman -S valkey"],
] as const;

/** The one line that installs Redis on this platform. */
export function installHint(): string {
  if (process.platform === "darwin") return "brew install redis";
  if (process.platform === "win32") return "winget install Docker.DockerDesktop";
  return BY_RELEASE_FILE.find(([file]) => existsSync(file))?.[1] ?? "conda install -c conda-forge redis-server";
}
