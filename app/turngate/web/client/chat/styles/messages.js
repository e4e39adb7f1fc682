// Messages, their calls, and what follows a turn.

import { css } from "./base.js";

export const MESSAGE_STYLES = css`
  .message {
    position: relative;
    display: flex;
    flex-direction: column;
    gap: 8px;
  }
  .block {
    contain-intrinsic-height: auto 2000px;
  }
  .measured:nth-last-child(n + 3) {
    content-visibility: auto;
    overflow-clip-margin: 12px;
  }
  .block + .block,
  .message + .message {
    margin-top: 16px;
  }
  .assistant + .assistant {
    margin-top: 10px;
  }
  .user {
    align-items: end;
    gap: 4px;
  }
  .said {
    display: flex;
    align-items: center;
    justify-content: end;
    gap: 4px;
    max-width: 92%;
  }
  .bubble {
    padding: 8px 15px;
    border-radius: calc(var(--radius) * 1.2);
    background: var(--turngate-bubble, var(--sunken));
    white-space: pre-wrap;
  }
  [data-status="sending"] .bubble,
  [data-status="queued"] .bubble {
    background: none;
    box-shadow: inset 0 0 0 1px var(--line);
  }
  .from-app {
    gap: 0;
    padding-inline-start: 12px;
    border-inline-start: 2px solid var(--line);
  }
  .from-app .said {
    justify-content: start;
  }
  .from-app .bubble {
    padding: 0;
    background: none;
    box-shadow: none;
  }
  .editor {
    width: 100%;
    padding: 12px 14px 10px;
    border-radius: var(--radius);
    background: var(--sunken);
  }
  .editor textarea {
    margin-bottom: 8px;
    outline: 0;
  }
  .editor .muted {
    flex: 1 1 12em;
  }
  .attached {
    display: flex;
    flex-wrap: wrap;
    gap: 6px;
    max-width: 100%;
  }
  .user .attached {
    justify-content: end;
  }
  .attached img {
    max-width: min(100%, 280px);
    max-height: 220px;
    border: 1px solid var(--line);
    border-radius: calc(var(--radius) * 0.75);
  }
  .reasoning {
    color: var(--muted);
    font-size: 0.93em;
  }
  .reasoning p {
    margin-top: 6px;
    padding-inline-start: 12px;
    border-inline-start: 2px solid var(--line);
    white-space: pre-wrap;
  }
  .calls {
    display: grid;
    grid-template-columns: minmax(0, 1fr);
    gap: 6px;
  }
  .call-box {
    border: 1px solid var(--line);
    border-radius: calc(var(--radius) * 0.75);
    font-size: 0.93em;
  }
  .call summary {
    display: flex;
    gap: 8px;
    min-height: 38px;
    padding: 4px 12px;
    border-radius: inherit;
    color: var(--muted);
  }
  .call summary code {
    color: var(--text);
    font-weight: 600;
  }
  .preview {
    flex: 1 1 0;
  }
  .badge {
    display: flex;
    flex: none;
    align-items: center;
    gap: 6px;
    font-size: 0.9em;
  }
  [data-status="waiting"] .badge {
    color: var(--warn);
  }
  [data-status="error"] .badge,
  .failed .ending {
    color: var(--danger);
  }
  .call-body {
    max-height: 22em;
    overflow: auto;
    padding: 10px 12px;
    border-top: 1px solid var(--line);
  }
  .call-body > .fields {
    display: block;
  }
  .call-body > .fields > dt {
    margin: 0 0 2px;
    font-size: 0.87em;
    font-weight: 600;
  }
  .call-body > .fields > dd + dt {
    margin-top: 10px;
  }
  .call .attached {
    padding: 0 12px 12px;
  }
  .turn-footer {
    display: flex;
    flex-direction: column;
    gap: 6px;
    width: 100%;
  }
  .user .turn-footer {
    margin-top: 10px;
  }
  .ending {
    color: var(--muted);
    font-size: 0.93em;
  }
  .actions {
    display: flex;
    align-items: center;
    margin-top: -4px;
  }
  .actions:not(:has(> .button:not([hidden]))) {
    margin-inline-start: -7px;
  }
  .actions .button {
    margin-block: 4px;
    margin-inline-end: 6px;
  }
  .actions svg,
  .said svg {
    width: 16px;
  }
  [part~="down"] svg {
    rotate: 180deg;
  }
  .chat [aria-pressed="true"] {
    color: var(--accent);
  }
  [aria-pressed="true"] svg {
    fill: color-mix(in srgb, currentColor 25%, transparent);
  }
  .comment {
    display: flex;
    gap: 6px;
  }
  .comment .button {
    flex: none;
  }
  .busy [part~="retry"],
  :is(.readonly, .guest) :is([part="edit"], [part~="retry"]),
  .readonly [part="cancel"],
  :is(.readonly, .guest) [part~="rate"]:not([aria-pressed="true"]) {
    display: none;
  }
  @media (hover: hover) {
    .message:not(:hover, :focus-within)
      :is([part="edit"], .turn-footer:not(.latest) .icon-button:not([aria-pressed="true"])) {
      opacity: 0;
    }
  }
`;
