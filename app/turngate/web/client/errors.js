// The one kind of error that callers see.

/** @import * as T from "./client.js" */

/** @implements {T.TurngateError} */
export class TurngateError extends Error {
  /** @param {string} kind @param {string} message */
  constructor(kind, message, retryable = false) {
    super(message);
    this.name = "TurngateError";
    this.kind = kind;
    this.retryable = retryable;
  }
}

export function closedError() {
  return new TurngateError("closed", "the session was closed in this page");
}

/** @param {unknown} error @param {...string} kinds @returns {error is TurngateError} */
export function isKind(error, ...kinds) {
  return error instanceof TurngateError && kinds.includes(error.kind);
}

/** A `catch` handler that turns these kinds of error into null. @param {...string} kinds */
export function ignoring(...kinds) {
  return (/** @type {unknown} */ error) => {
    if (isKind(error, ...kinds)) return null;
    throw error;
  };
}
