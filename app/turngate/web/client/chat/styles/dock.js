// What is below the conversation: notices, the approval and the message box.

import { css } from "./base.js";

export const DOCK_STYLES = css`
  .dock {
    display: flex;
    flex-direction: column;
    gap: 8px;
    min-height: 0;
    padding: 2px 12px 12px;
    overflow-y: auto;
  }
  .notice {
    display: flex;
    align-items: center;
    gap: 8px;
    padding-block: 3px;
    padding-inline: 14px 4px;
    border-radius: calc(var(--radius) * 0.75);
    background: var(--sunken);
    font-size: 0.93em;
  }
  .notice span {
    flex: 1;
    max-height: 8em;
    padding: 4px 0;
    overflow: auto;
  }
  .notice .button {
    flex: none;
  }
  [data-tone="wait"] {
    animation: appear 0.2s 0.4s backwards;
  }
  [data-tone="error"] {
    background: color-mix(in srgb, var(--danger) 9%, var(--page));
    color: var(--danger);
  }
  .approvals,
  .approval,
  .approval fieldset {
    display: flex;
    flex-direction: column;
    gap: 8px;
    min-height: 0;
  }
  .approval {
    padding: 10px 14px 12px;
    border: 1px solid color-mix(in srgb, var(--warn) 45%, var(--page));
    border-radius: var(--radius);
    box-shadow: var(--shadow);
  }
  .question {
    display: flex;
    align-items: center;
    gap: 8px;
    font-weight: 600;
  }
  .question svg {
    color: var(--warn);
  }
  .question > span:first-of-type {
    flex: 1;
  }
  .arguments {
    min-height: 2.4em;
    max-height: 18em;
    padding: 8px 12px;
    overflow: auto;
    border-radius: calc(var(--radius) / 2);
    /* A shadow at the lower edge while there is more to read. */
    background:
      linear-gradient(var(--sunken) 0 0) bottom / 100% 20px no-repeat local,
      linear-gradient(transparent, var(--muted) 250%) bottom / 100% 20px no-repeat var(--sunken);
    font-size: 0.93em;
  }
  .approval input {
    font-size: 0.93em;
  }
  .readonly .approval :is(button, input) {
    display: none;
  }
  .composer {
    flex: none;
    padding: 6px;
    border: 1px solid var(--line);
    border-radius: calc(var(--radius) * 1.25);
    background: var(--page);
    box-shadow: var(--shadow);
    transition: border-color 0.12s;
  }
  .composer:has(textarea:focus) {
    border-color: color-mix(in srgb, var(--accent) 70%, var(--page));
  }
  .composer textarea {
    padding: 6px 10px 4px;
    outline: 0;
  }
  .controls {
    display: flex;
    align-items: center;
    gap: 6px;
  }
  .controls slot {
    display: flex;
    flex: 1;
    align-items: center;
    gap: 6px;
    min-width: 0;
  }
  .controls .icon-button {
    border-radius: 50%;
  }
  .controls .button {
    font-size: 0.87em;
    line-height: 1.2;
  }
  .chat [part="stop"] {
    background: var(--text);
    color: var(--page);
  }
  .i-stop {
    fill: currentColor;
  }
  .i-send {
    stroke-width: 2;
  }
  .composer .attachments {
    display: flex;
    flex-wrap: wrap;
    gap: 6px;
    max-height: 120px;
    padding: 4px;
    overflow: auto;
  }
  .attachments li {
    display: flex;
    align-items: center;
    max-width: 100%;
    border-radius: calc(var(--radius) * 0.75);
    background: var(--sunken);
    font-size: 0.87em;
  }
  .attachments .file {
    min-width: 0;
    padding-inline-start: 10px;
  }
  .attachments img {
    width: 48px;
    height: 48px;
    border-radius: inherit;
    object-fit: cover;
  }
  @container (max-width:360px) {
    .dock {
      padding: 2px 8px 8px;
    }
    .column {
      padding-inline: 14px;
    }
    .approval {
      padding-inline: 10px;
    }
    .approval .buttons .button {
      flex: auto;
      padding-inline: 8px;
    }
  }
`;
