// What a TypeScript application writes. Only type-checked, never run.

import { connect, Turngate, TurngateError, type Message, type Tool } from "turngate";

declare function useSyncExternalStore<Snapshot>(
  subscribe: (onStoreChange: () => void) => () => void,
  getSnapshot: () => Snapshot,
): Snapshot;

const open: Tool<{ path: string }> = {
  capability: "read",
  run: ({ path }, { signal }) => fetch(path, { signal }).then((reply) => reply.blob()),
};
const session = await connect({ token: async () => ({ token: "t" }), tools: { open, now: () => Date.now() } });

const messages: readonly Message[] = useSyncExternalStore(session.subscribe, session.getSnapshot).messages;
const answer: string = (await session.send("hello", { images: [new Blob()] })).text;
for await (const { params } of session.events({ after: 0 })) params.seq.toFixed();
await new Turngate().openSession(session.id).catch((error) => error instanceof TurngateError && error.kind);

// @ts-expect-error a tool needs a function to run
await connect({ tools: { idle: { description: answer } } });
// @ts-expect-error snapshots are immutable
messages[0].text = "";
