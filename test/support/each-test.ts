import { afterEach, vi } from "vitest";

// Vitest's own `unstubEnvs` acts before a test, which is too late for the imports of the next file.
afterEach(() => void vi.unstubAllEnvs());
