// A run that waits may do so for months, among millions, and its head is most of its record. So that is compressed.
import { deflateRawSync, inflateRawSync } from "node:zlib";
import type { Codec } from "../codec.js";

/** What such heads have in common. It is part of the stored format, and must never change. */
const dictionary = Buffer.from(
  [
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

export function encodeHead(codec: Codec, head: string, isAtRest: boolean): string {
  return codec.encode(isAtRest ? deflateRawSync(head, ZLIB).toString("base64") : head);
}

/** No base64 has a brace. */
export function decodeHead(codec: Codec, stored: string): string {
  const text = codec.decode(stored);
  return text.startsWith("{") ? text : inflateRawSync(Buffer.from(text, "base64"), ZLIB).toString();
}
