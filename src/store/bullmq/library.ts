import type { ErrorCode } from "bullmq";

let loaded: Promise<typeof import("bullmq")> | undefined;

/** On first use: a command that only reads should not pay for it. */
export function loadBullmq(): Promise<typeof import("bullmq")> {
  return (loaded ??= import("bullmq"));
}

/** Whether one of BullMQ's scripts has refused for this reason. */
export async function isRefusal(error: unknown, reason: keyof typeof ErrorCode): Promise<boolean> {
  return error instanceof Error && "code" in error && error.code === (await loadBullmq()).ErrorCode[reason];
}
