// A run that waits may do so for months, among millions. Its head and its notices are most of what it takes, so they
// are compressed.
import { deflateRawSync, inflateRawSync } from "node:zlib";

/** What those have in common. It is part of the stored format, and must never change. */
const dictionary = Buffer.from(
  [
    '{"type":"run.parked","run_id":"run_","id":null,"workflow":"","tags":{},"agent_id":null,"parent":null,',
    '"status":"waiting","priority":"normal","error":null,"unapproved":0,"requested_by":null,"retry_of":null,',
    '"retried_by":null,"created_at":"Z","ended_at":null}{"type":"approval.requested","run_id":"run_",',
    '"approval":{"approval_id":"apr_","run_id":"run_","caller_id":null,"tags":{},"path":[""],"step":"","capability":"",',
    `"purpose":"","shown":[{"}],"sources":["the step's inputs"],"inputs":{"},"input_sources":{"":"the workflow's text"},`,
    '"editable":[],"edited":null,"rationale":null,"digest":"","status":"pending","min_approvers":1,"role":null,',
    '"requested_by":null,"forbid_self":false,"votes":[],"supersedes":null,"changes":[],"created_at":"Z","expires_at":null}}',
    '{"format":3,"id":"run_","key":null,"tags":{},"agent":null,"trigger":null,"requestedBy":null,"attendance":null,',
    '"rollbackOnFail":false,"version":"","status":"waiting","parked":true,"error":null,"createdAt":,"notBefore":,',
    '"deadline":null,"startedAt":,"endedAt":null,"engine":{"attend":[],"runId":"run_","workflow":"","attendance":"auto",',
    '"maxParallel":null,"now":,"counts":{"actions":1,"regions":1,"records":0,"checkpoints":0},"frames":[{"id":0,',
    '"parent":null,"path":[""],"workflow":"","route":"","trail":"/","lane":"/","startedAt":,"work":[],"cursor":1,',
    '"passes":[{"step":0,"trail":"/1/","lane":"/","pending":{"id":1,"kind":"RequestApproval","approver":"human",',
    '"digest":"","seal":""},"deadline":null,"attempt":0,"approver":"human"}],"loops":{},"delegated":{},"ranAhead":[],',
    '"handling":false,"admitted":true,"parked":false,"resumed":false}],"checkpoints":[],"deferred":[],"ending":null,',
    '"recordedRegions":1},"entered":true,"tasks":[{"id":1,"step":"","frames":[],"action":null,"dueAt":null,',
    '"kind":"approval","approval":0}],"tickets":[],"approvals":[{"number":0,"status":"pending","seal":"","record":null,',
    '"action":1,"offered":false}],"undoing":{"queue":[],"stuck":[],"heeded":[],"held":[],"waiters":[],"carried":{},',
    '"used":false},"counts":{"tasks":1,"effects":0,"approvals":1,"messages":0},"bytes":,"openAlerts":0,"untold":false,',
    '"replyTo":"',
  ].join(""),
);
const ZLIB = { dictionary, windowBits: 13, memLevel: 5, chunkSize: 2048 };

/** More would hold up the worker. */
const LONGEST = 16 * 1024;

/** For the JSON of an object. */
export function compress(json: string): string {
  return json.length > LONGEST ? json : deflateRawSync(json, ZLIB).toString("base64");
}

/** Also takes what is not compressed. No base64 has a brace. */
export function decompress(text: string): string {
  return text.startsWith("{") ? text : inflateRawSync(Buffer.from(text, "base64"), ZLIB).toString();
}
