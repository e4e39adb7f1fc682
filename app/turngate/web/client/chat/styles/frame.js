// The panel, its header, the part that scrolls, and the bubble.

import { css } from "./base.js";

export const FRAME_STYLES = css`
  .panel {
    position: relative;
    display: flex;
    flex-direction: column;
    height: 100%;
    overflow: hidden;
    container-type: inline-size;
    border: var(--turngate-border, 1px solid var(--line));
    border-radius: var(--radius);
    background: var(--page);
  }
  .header {
    display: flex;
    align-items: center;
    gap: 2px;
    padding-block: 8px;
    padding-inline: 18px 10px;
    border-bottom: 1px solid var(--line);
  }
  .title {
    flex: 1;
    font-weight: 600;
  }
  .conversation {
    position: relative;
    flex: 1 1 0;
    min-height: 48px;
  }
  .scroller {
    position: absolute;
    inset: 0;
    overflow: hidden auto;
    overflow-anchor: none;
    outline-offset: -2px;
  }
  .column,
  .dock {
    width: 100%;
    max-width: var(--turngate-width, 760px);
    margin: 0 auto;
  }
  .column {
    display: flex;
    flex-direction: column;
    min-height: 100%;
    padding: 20px 18px 12px;
  }
  .welcome {
    margin: auto 0;
    text-align: center;
  }
  .greeting {
    font-size: 1.5em;
    font-weight: 600;
    letter-spacing: -0.015em;
  }
  .suggestions {
    display: flex;
    flex-wrap: wrap;
    justify-content: center;
    gap: 8px;
    margin-top: 18px;
  }
  .suggestions .button {
    padding-block: 6px;
    font-weight: 400;
  }
  .earlier {
    align-self: center;
    margin-bottom: 16px;
  }
  .chat [part="to-end"] {
    position: absolute;
    bottom: 10px;
    left: calc(50% - var(--control) / 2);
    border: 1px solid var(--line);
    border-radius: 50%;
    background: var(--page);
    box-shadow: var(--shadow);
  }
  .activity {
    display: flex;
    align-items: center;
    gap: 8px;
    margin-top: 14px;
    color: var(--muted);
  }
  .activity::before,
  [data-tone="wait"]::before,
  [data-status="running"] .badge::before {
    content: "";
    flex: none;
    width: 8px;
    height: 8px;
    border-radius: 50%;
    background: var(--accent);
    animation: pulse 1.3s infinite;
  }
  .scheduled li {
    display: flex;
    align-items: center;
    justify-content: center;
    gap: 4px;
    margin-top: 8px;
    color: var(--muted);
    font-size: 0.87em;
  }
  .chat[popover] {
    position: fixed;
    inset-block-end: 20px;
    inset-inline-end: 20px;
    height: auto;
  }
  [popover] .panel {
    width: min(400px, 100vw - 40px);
    height: min(680px, 100dvh - 40px);
    box-shadow:
      0 2px 6px #00000014,
      0 16px 48px #0000002e;
    animation: appear 0.16s ease-out;
  }
  [popover] .scroller {
    overscroll-behavior: contain;
  }
  .chat [part="launcher"] {
    position: relative;
    display: flex;
    width: 56px;
    height: 56px;
    border-radius: 50%;
    box-shadow: 0 6px 20px #0000003d;
  }
  [part="launcher"] svg {
    width: 26px;
    height: 26px;
  }
  .attention::before {
    content: "";
    position: absolute;
    top: 0;
    right: 0;
    width: 16px;
    height: 16px;
    border: 2px solid var(--page);
    border-radius: 50%;
    background: var(--danger);
  }
  @media (max-width: 480px), (max-height: 480px) {
    [popover] .panel {
      position: fixed;
      inset: 0;
      width: auto;
      height: auto;
      border: 0;
      border-radius: 0;
    }
  }
`;
