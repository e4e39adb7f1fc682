// An agent's commands, edits and plan, and its workspace.

import { css } from "./base.js";

export const AGENT_STYLES = css`
  :is(.call-body, .arguments, .tree) pre {
    white-space: pre-wrap;
  }
  .command::before {
    content: "$ ";
    color: var(--muted);
  }
  .chat :is(.output, .path, .arguments summary) {
    color: var(--muted);
  }
  .chat :is(.output, .diff + .diff) {
    margin-top: 6px;
  }
  .added {
    background: #2da44e2e;
  }
  .removed {
    background: #f851492e;
  }
  .plan-call .badge {
    display: none;
  }
  .plan li {
    display: flex;
    align-items: baseline;
    gap: 8px;
  }
  .plan span::before {
    content: "○";
  }
  [data-step="in_progress"] span::before {
    content: "●";
    color: var(--accent);
  }
  [data-step="completed"] {
    color: var(--muted);
  }
  [data-step="completed"] span::before {
    content: "✓";
  }
  dialog {
    width: 720px;
    height: 560px;
    padding: 0;
    border: 1px solid var(--line);
    border-radius: var(--radius);
    background: var(--page);
    color: var(--text);
  }
  dialog .header {
    position: sticky;
    top: 0;
    background: var(--page);
  }
  ::backdrop {
    background: #0007;
  }
  .tree {
    padding: 10px 18px;
  }
  .tree summary {
    display: flex;
    min-height: var(--control);
  }
  .tree details > div {
    padding-inline-start: 16px;
  }
  .tree pre {
    padding: 8px 12px;
    border-radius: calc(var(--radius) / 2);
    background: var(--sunken);
  }
  .tree .button {
    margin-block: 6px;
  }
`;
