// Version 2 is the last that CommonJS handlers can load through invoq, and its own types describe it as an ES module.
declare module "canonicalize" {
  export default function canonicalize(value: unknown): string | undefined;
}
