import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { findOnPath, run, succeeds } from "./programs.js";

export interface PackageSource {
  name: string;
  /** Creates `target` with a `bin/redis-server` that still runs after the folder moves. Downloads go in `scratch`. */
  unpack(target: string, scratch: string): Promise<void>;
}

/** The package managers on this machine that can supply Redis without root. */
export function packageSources(): PackageSource[] {
  const sources: PackageSource[] = [];
  const conda = findOnPath("micromamba", "conda");
  if (findOnPath("apt-get") && findOnPath("dpkg")) sources.push({ name: "apt", unpack: unpackFromApt });
  if (conda)
    sources.push({ name: "conda-forge", unpack: (target, scratch) => unpackFromConda(conda, target, scratch) });
  return sources;
}

// The system's update hooks act on the system's own state, which a private download must leave alone.
const APT_CONFIG = `
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Acquire::Languages "none";
Acquire::Retries "1";
Debug::NoLocking "true";
`;

const APT_LAUNCHER = `#!/bin/sh
root=\${0%/*}/..
for libraries in "$root"/lib/*-linux-* "$root"/usr/lib/*-linux-*; do
  export LD_LIBRARY_PATH="$libraries\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$root/usr/bin/redis-server" "$@"
`;

/** Unpacks the packages instead of installing them, so none of their scripts runs and no service starts. */
async function unpackFromApt(target: string, scratch: string): Promise<void> {
  const config = join(scratch, "apt.conf");
  const lists = join(scratch, "lists");
  const archives = join(scratch, "archives");
  await writeFile(config, APT_CONFIG);
  for (const folder of [lists, archives]) await mkdir(join(folder, "partial"), { recursive: true });

  const folders = [`Dir::State::Lists=${lists}`, `Dir::Cache=${scratch}`, `Dir::Cache::Archives=${archives}`];
  const apt = ["-qq", "--config-file", config, ...folders.flatMap((setting) => ["--option", setting])];
  // One broken third-party repository fails the whole update, so the download decides whether it was enough.
  await succeeds("apt-get", [...apt, "update"]);
  // This brings the server and whichever of its libraries the system lacks.
  const download = ["install", "--download-only", "--reinstall", "--no-install-recommends"];
  await run("apt-get", [...apt, ...download, "redis-server", "redis-tools"]);

  const packages = (await readdir(archives)).filter((file) => file.endsWith(".deb"));
  for (const file of packages) await run("dpkg", ["--extract", join(archives, file), target]);
  await mkdir(join(target, "bin"), { recursive: true });
  await writeFile(join(target, "bin", "redis-server"), APT_LAUNCHER, { mode: 0o755 });
}

async function unpackFromConda(conda: string, target: string, scratch: string): Promise<void> {
  const channel = ["--override-channels", "--channel", "conda-forge"];
  const env = { CONDA_PKGS_DIRS: join(scratch, "pkgs"), CONDA_REGISTER_ENVS: "false" };
  await run(conda, ["create", "--yes", "--quiet", "--prefix", target, ...channel, "redis-server"], { env });
}
