/** The audit log's entries, or those of one type. */
export async function audited(client, type?, filter?) {
  const entries = [];
  for await (const entry of client.audit.export(filter)) if (!type || entry.type === type) entries.push(entry);
  return entries;
}
