export interface Finding {
  check: string;
  severity: "ok" | "warning" | "error";
  message: string;
  fix: string | null;
}

export function ok(check: string, message: string): Finding {
  return { check, severity: "ok", message, fix: null };
}

export function problem(check: string, severity: Finding["severity"], message: string, fix: string): Finding {
  return { check, severity, message, fix };
}
