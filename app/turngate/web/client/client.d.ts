/** Turngate's browser client. */

/** Create a session, or open one, and resolve once it is live. */
export function connect(options?: ConnectOptions): Promise<Session>;

export interface ConnectOptions extends GatewayOptions, SessionOptions {
  /** Open this session. The options that describe a new one are then unused. */
  sessionId?: string;
  /** Keep the session's id in `localStorage` under this name, so that reloads and other tabs rejoin it. */
  remember?: string;
}

export interface GatewayOptions {
  /** The gateway's address. Default: where `client.js` was loaded from or, once bundled, the page's origin. */
  url?: string | URL;
  /** A token, or a function that gets one. A function is called again before the token expires. */
  token?: string | (() => Token | Promise<Token>);
}

/** A token alone, or the reply of `POST /v1/tokens`. */
export type Token = string | { token: string; expiresAt?: string };

export interface PageOptions {
  /** This page's tools. The model is offered them while the page is open. */
  tools?: Tools;
  /** Also offer the tools that the page registers with WebMCP, as they come and go. */
  webmcp?: boolean;
}

export interface SessionOptions extends PageOptions {
  /** A preset. From the operator, null means none, even if there is a default one. */
  agent?: string | null;
  runtime?: string;
  model?: string;
  modelSettings?: ModelSettings;
  systemPrompt?: string;
  subagents?: boolean;
  permissions?: "jan" | "host";
  ephemeral?: boolean;
  title?: string;
  metadata?: Record<string, unknown>;
  owner?: string;
  /** Operator only. A user's sessions get them from the token. */
  attributes?: Record<string, string>;
  /** Operator only. An earlier conversation to go on from, in OpenAI's chat form. */
  messages?: Record<string, unknown>[];
}

/** A turn's settings override its session's, and those its preset's, key by key. */
export interface ModelSettings {
  temperature?: number;
  topP?: number;
  maxOutputTokens?: number;
  reasoningEffort?: "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  /** A call is forced only in a turn's first round. */
  toolChoice?: "auto" | "none" | "required" | { name: string };
}

/** With `"length"` or `"content_filter"`, the answer is not whole. */
export type FinishReason = "stop" | "length" | "content_filter";

/** One gateway, as one caller. */
export class Turngate {
  constructor(options?: GatewayOptions);
  createSession(options?: SessionOptions): Promise<Session>;
  openSession(id: string, options?: PageOptions): Promise<Session>;
  listSessions(query?: SessionQuery): Promise<{ sessions: SessionInfo[]; nextCursor: string | null }>;
  /** Operator only, like the next two. */
  usageSummary(query?: UsageQuery): Promise<{ groups: UsageGroup[] }>;
  /** All that is kept of a user, as JSON lines. */
  exportUser(user: string): Promise<Blob>;
  /** Delete their sessions and files, revoke their tokens, and take their name off the ledger. */
  eraseUser(user: string): Promise<void>;
  listRuntimes(): Promise<{ runtimes: Runtime[]; agents: { name: string }[]; defaultModel: string }>;
}

export interface SessionQuery {
  limit?: number;
  cursor?: string;
  owner?: string;
  agent?: string;
  metadata?: Record<string, string>;
  attributes?: Record<string, string>;
  /** Words of the title or of any message. A session must have them all. */
  q?: string;
  status?: SessionStatus;
  /** One of the session's turns has this rating. */
  rating?: Rating;
}

export interface UsageQuery {
  /** Default: `"day"`, in UTC. */
  groupBy?: "owner" | "model" | "day" | `attributes.${string}`;
  since?: Date | string;
  /** This moment itself is left out. */
  until?: Date | string;
}

export interface UsageGroup extends Usage {
  /** Null for the turns with no owner, or no such attribute. */
  key: string | null;
  turns: number;
  /** Of the turns whose model had a price. Null if none had. */
  cost: number | null;
}

/** A live session. It reconnects and catches up by itself until it is closed. */
export interface Session {
  readonly id: string;
  /** The number of the last event received. */
  readonly seq: number;
  /** Call `listener` now and after every change. Returns the function that unsubscribes. */
  readonly subscribe: (listener: (state: State) => void) => () => void;
  /** The same object until something changes; then a new one that shares its unchanged messages. */
  readonly getSnapshot: () => State;
  /** Every logged event after `after` (default: `seq`), once and in order, until the session is closed. */
  events(options?: { after?: number }): AsyncIterableIterator<SessionEvent>;
  /** Start a turn, and resolve when it has ended, however it ends. Rejects if the input is refused. */
  send(input: string | ContentPart[], options?: SendOptions): Promise<Turn>;
  /** Like `send`, but in place of that turn and all later ones. They stay if the input is refused. */
  edit(turnId: string, input: string | ContentPart[], options?: SendOptions): Promise<Turn>;
  /** Answer a turn's input again, by default the last one's. It is an `edit` that changes nothing. */
  regenerate(turnId?: string, options?: SendOptions): Promise<Turn>;
  /** Store an image, a PDF or a text file of up to 32 MiB, to send later. `send` also takes files itself. */
  upload(file: Blob, options?: { filename?: string }): Promise<StoredFile>;
  download(fileId: string): Promise<Blob>;
  /** A folder of the session's workspace, on a runtime that has one. The default is its top. */
  listWorkspace(path?: string): Promise<WorkspaceEntry[]>;
  readWorkspace(path: string): Promise<Blob>;
  /** Add text to the running turn. It is added once, however often it has to be sent. */
  steer(text: string, options?: Pick<SendOptions, "idempotencyKey">): Promise<void>;
  /** End the turn named, or else the running one, or else the one being sent. Does nothing when there is none. */
  stop(turnId?: string): Promise<void>;
  /** The first decision from any tab counts. With `args`, this rejects if it was not the first. */
  approve(requestId: string, options?: ApproveOptions): Promise<void>;
  deny(requestId: string, options?: Pick<ApproveOptions, "reason">): Promise<void>;
  /** Rate a turn that has ended. Null takes the rating back. Every tab's `messages` then show it. */
  rate(turnId: string, rating: Rating | null, options?: { comment?: string }): Promise<void>;
  /** Replace this page's tools. Other pages keep theirs. */
  setTools(tools: Tools): Promise<void>;
  setModel(model: string): Promise<void>;
  update(changes: SessionChanges): Promise<void>;
  /** Empty the conversation. */
  reset(): Promise<void>;
  /** Drop that turn and all later ones from the conversation. */
  truncate(beforeTurnId: string): Promise<void>;
  /** Copy the conversation, or its part before or through one turn. Open the copy with `openSession`. */
  fork(options?: { beforeTurnId?: string; throughTurnId?: string }): Promise<SessionInfo>;
  /** Put the previous page of the conversation in front of `messages`. */
  loadEarlier(): Promise<void>;
  delete(): Promise<void>;
  /** Make the next `connect` with the same `remember` start a new session. This one is not deleted. */
  forget(): void;
  /** Disconnect, and abort this page's running tools. The turn goes on. */
  close(): void;
}

/** Only the operator may change `agent`, `systemPrompt` or `attributes`. They apply from the next turn. */
export interface SessionChanges {
  /** Those of `allowedTools` to keep. */
  allowedTools?: readonly string[];
  title?: string;
  metadata?: Record<string, unknown>;
  /** Replaces the session's own. */
  modelSettings?: ModelSettings | null;
  agent?: string | null;
  /** Null returns to the preset's. */
  systemPrompt?: string | null;
  attributes?: Record<string, string>;
}

export interface ApproveOptions {
  /** Do not ask again for this tool in this session. */
  always?: boolean;
  /** Run the call with these arguments, which must fit the tool's schema. A BigInt is sent exactly. */
  args?: Record<string, unknown>;
  /** The model reads it. */
  reason?: string;
}

export interface SendOptions {
  /** What `edit` sets. */
  replaceTurnId?: string;
  /** Files, blobs or `data:` URLs. */
  images?: Iterable<Blob | string>;
  /** Files of any kind, which are uploaded first, or those that this session already has. */
  files?: Iterable<Blob | StoredFile>;
  /** Where things stand now, for the model alone. It replaces the last one, and `""` clears that. */
  context?: string;
  modelSettings?: ModelSettings;
  /** A JSON Schema that the answer must follow. The turn's `output` is then the parsed answer. */
  outputSchema?: Record<string, unknown>;
  /** Operator only: the input is the application's note, and not the user's words. */
  origin?: "app";
  /** Hold the operator's turn to the quotas of the session's owner. */
  enforceQuota?: boolean;
  /** Operator only: start the turn then. `send` still resolves when it has ended. A string needs a time zone. */
  runAt?: Date | string;
  /** Default: `"queue"`. */
  ifBusy?: "queue" | "reject";
  /** Default: a random one, which covers resends by this page. */
  idempotencyKey?: string;
  /** Called once the gateway has stored the input, which may be long before the turn ends. */
  onAccepted?: (turnId: string) => void;
}

export interface State {
  readonly messages: readonly Message[];
  /** Whether `loadEarlier` has more to give. */
  readonly hasEarlier: boolean;
  /** Calls that wait for `approve` or `deny`. */
  readonly approvals: readonly PendingRequest[];
  readonly status: SessionStatus;
  /** Turns that wait for their time, the earliest first. They join `messages` when it has come. */
  readonly scheduledTurns: readonly ScheduledTurn[];
  readonly connection: "connecting" | "open" | "reconnecting" | "closed";
  /** Why the connection is closed, unless `close` did it; or why the gateway refused this page's tools. */
  readonly error: TurngateError | null;
  readonly title: string | null;
  /** The user whose session it is, or null for one of the operator's own. */
  readonly owner: string | null;
  readonly model: string;
  readonly modelSettings: ModelSettings;
  readonly agent: string | null;
  readonly metadata: Record<string, unknown>;
  readonly attributes: Record<string, string>;
  readonly tools: readonly ToolDeclaration[];
  /** The tools that were approved with `always`. */
  readonly allowedTools: readonly string[];
  readonly usage: Usage;
}

export interface ScheduledTurn {
  readonly turnId: string;
  readonly runAt: string;
}

/** What the user said, or what the model said and did in one round. */
export interface Message {
  /** Unique in the list; good as a rendering key. */
  readonly id: string;
  /** Null while `status` is `"sending"`. */
  readonly turnId: string | null;
  readonly role: "user" | "assistant";
  /** Set if this input is the application's note, and not the user's words. */
  readonly origin?: "app";
  readonly status: "sending" | "queued" | "streaming" | "done";
  readonly text: string;
  readonly reasoning: string;
  /** `data:` URLs. */
  readonly images: readonly string[];
  /** Set if it has any. `download` gives their bytes. */
  readonly files?: readonly StoredFile[];
  readonly toolCalls: readonly ToolCall[];
  /** Set on the last message of a turn that did not complete. */
  readonly stopReason?: "interrupted" | "error";
  readonly error?: string | null;
  /** Set on the last message of a turn whose model ended its answer. */
  readonly finishReason?: FinishReason;
  readonly finishDetail?: string | null;
  /** Set on each assistant message of a turn that has a rating. */
  readonly feedback?: { readonly rating: Rating; readonly comment: string | null };
}

export type Rating = "up" | "down";

export interface WorkspaceEntry {
  readonly name: string;
  /** A link is listed, but cannot be read. */
  readonly type: "file" | "directory" | "link" | "other";
  readonly size: number;
}

export interface ToolCall {
  readonly id: string;
  /** As declared. */
  readonly name: string;
  /** Null until the model has finished writing them. */
  readonly args: unknown;
  readonly status: "running" | "done" | "error";
  readonly result: string;
  readonly images: readonly string[];
  readonly files?: readonly StoredFile[];
  readonly details?: Record<string, unknown>;
}

/** Tools by name. A bare function handles a tool that the session already declares, or one with no arguments. */
export type Tools = Record<string, Tool | ToolFunction>;

export interface Tool<Args = any> {
  description?: string;
  /** JSON Schema of the arguments. */
  parameters?: Record<string, unknown>;
  /** A `"read"` call runs again if its page goes away; any other never does. */
  capability?: "read" | "actuator";
  /** Ask a person before a call. With `"always"`, an approval never lasts beyond that call. */
  approval?: boolean | "always";
  /** Seconds for a call to be answered. A user's is capped by the gateway's `tool_timeout`. */
  timeout?: number;
  run: ToolFunction<Args>;
}

/**
 * Return text, a `Blob` or `File`, an array of both, or anything else to be sent as JSON.
 * What it throws reaches the model as an error result.
 * In `args`, an integer too large for a number is a BigInt.
 */
export type ToolFunction<Args = any> = (args: Args, context: ToolContext) => unknown;

export interface ToolContext {
  /** Aborts when the result is no longer wanted: a stop, a timeout, a lost claim, or `close`. */
  signal: AbortSignal;
  requestId: string;
  /** Attach data to the result that pages see and the model does not. */
  setDetails(details: Record<string, unknown>): void;
  /** Send a new context with the result, as after a tool that moves to another page. */
  setContext(context: string): void;
}

export interface ToolDeclaration extends Omit<Tool, "run"> {
  name: string;
  executor?: "client" | "server";
}

export interface PendingRequest {
  requestId: string;
  kind: "tool" | "permission";
  turnId: string;
  callId: string;
  toolName: string;
  args: unknown;
  /** In `approvals`: the arguments as JSON, with the large integers that `args` has rounded. */
  argsJson?: string;
  claimed: boolean;
  /** Set when a subagent asks. */
  runId?: string;
}

export type ContentPart =
  | { type: "text"; text: string }
  | { type: "image_url"; image_url: { url: string } }
  | { type: "file"; file: FileReference };

/** Give `file_id`, or `filename` and a `data:` URL as `file_data`. Events have all but `file_data`. */
export interface FileReference {
  file_id?: string;
  filename?: string;
  file_data?: string;
  media_type?: string;
  size?: number;
}

export interface StoredFile {
  readonly fileId: string;
  readonly filename: string;
  /** Read from the bytes. Text of any kind is `text/plain`. */
  readonly mediaType: string;
  readonly size: number;
}

export interface SessionEvent {
  method: string;
  params: { sessionId: string; seq: number; turnId?: string; [field: string]: any };
}

export interface Turn {
  turnId: string;
  status: "ended";
  stopReason: "completed" | "interrupted" | "error";
  error: string | null;
  /** What the model said, with a blank line between its messages. */
  text: string;
  usage: Usage;
  finishReason: FinishReason | null;
  /** The provider's explanation. */
  finishDetail: string | null;
  /** The model of its last round. */
  model: string | null;
  /** The parsed answer, once it has passed `outputSchema`. */
  output?: unknown;
}

export interface Usage {
  promptTokens: number;
  completionTokens: number;
  totalTokens: number;
  cachedTokens: number;
  reasoningTokens: number;
  cacheWriteTokens: number;
}

export type SessionStatus = "idle" | "queued" | "running" | "waiting";

export interface SessionInfo {
  id: string;
  agent: string | null;
  runtime: string;
  model: string;
  modelSettings: ModelSettings;
  status: SessionStatus;
  tools: ToolDeclaration[];
  advertised: string[];
  allowedTools: string[];
  title: string | null;
  /** The start of its first input. */
  preview: string | null;
  metadata: Record<string, unknown>;
  attributes: Record<string, string>;
  owner: string | null;
  activeTurnId: string | null;
  scheduledTurns: ScheduledTurn[];
  pending: PendingRequest[];
  seq: number;
  usage: Usage;
  createdAt: string;
  updatedAt: string;
}

export interface Runtime {
  name: string;
  kind: string;
  models: string[];
  capabilities: Record<string, unknown>;
  /** For the operator only. */
  processes?: { pid: number; state: string; sessions: number; turns: number }[];
}

export class TurngateError extends Error {
  constructor(kind: string, message: string, retryable?: boolean);
  /** One of the gateway's error kinds, or `disconnected`, `closed` or `too_slow`. */
  readonly kind: string;
  readonly retryable: boolean;
}
