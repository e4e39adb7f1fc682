// Colours, type and the controls that every part uses. Sizes are in em and px, since rem is the page's to change.

export const css = String.raw;

export const BASE_STYLES = css`
  :host {
    display: block;
    box-sizing: border-box;
    height: min(640px, 100dvh - 16px);
    color-scheme: light dark;
  }
  :host([mode="bubble"]) {
    display: contents;
  }
  :host([hidden]) {
    display: none;
  }
  .chat {
    all: initial;
    --page: var(--turngate-background, light-dark(#fff, #17191c));
    --text: var(--turngate-text, light-dark(#1b1f23, #e9ebed));
    --accent: var(--turngate-accent, light-dark(#0b7a6b, #4fd1b9));
    --on-accent: var(--turngate-on-accent, light-dark(#fff, #06231e));
    --radius: var(--turngate-radius, 16px);
    --muted: color-mix(in srgb, var(--text) 70%, var(--page));
    --line: color-mix(in srgb, var(--text) 13%, var(--page));
    --sunken: color-mix(in srgb, var(--text) 5.5%, var(--page));
    --warn: light-dark(#8a5700, #f0bb5c);
    --danger: light-dark(#b8302a, #ff9189);
    --shadow: 0 1px 2px #0000000d, 0 4px 16px #0000000d;
    --mono: ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace;
    --control: 32px;
    display: block;
    height: 100%;
    visibility: inherit;
    color-scheme: inherit;
    color: var(--text);
    font: var(--turngate-font-size, 15px)/1.6 var(--turngate-font, system-ui, "Segoe UI", Roboto, sans-serif);
    -webkit-text-size-adjust: 100%;
    overflow-wrap: anywhere;
  }
  *,
  ::before {
    box-sizing: border-box;
    scrollbar-width: thin;
  }
  [hidden],
  :is(.attached, .attachments, .calls, .prose, .approvals, .scheduled, .suggestions):empty {
    display: none !important;
  }
  p,
  pre,
  dl,
  dd,
  ul[class],
  ol.block,
  fieldset {
    margin: 0;
    padding: 0;
    border: 0;
    min-width: 0;
  }
  ul[class],
  .block {
    list-style: none;
  }
  code,
  pre {
    font: 0.87em/1.6 var(--mono);
  }
  button,
  input,
  textarea {
    font: inherit;
    color: inherit;
    margin: 0;
  }
  textarea {
    display: block;
    width: 100%;
    padding: 0;
    border: 0;
    background: none;
    resize: none;
    max-height: min(14em, 30dvh);
  }
  ::placeholder {
    color: var(--muted);
    opacity: 1;
  }
  :focus-visible {
    outline: 2px solid var(--accent);
    outline-offset: 1px;
  }
  svg {
    flex: none;
    width: 18px;
    height: 18px;
    fill: none;
    stroke: currentColor;
    stroke-width: 1.5;
    stroke-linecap: round;
    stroke-linejoin: round;
  }
  button,
  summary {
    display: inline-flex;
    align-items: center;
    gap: 6px;
    cursor: pointer;
    transition:
      background-color 0.12s,
      opacity 0.12s;
  }
  summary::-webkit-details-marker {
    display: none;
  }
  .i-chevron {
    width: 14px;
    transition: rotate 0.12s;
  }
  [open] > summary > .i-chevron {
    rotate: 90deg;
  }
  .button {
    justify-content: center;
    min-height: var(--control);
    padding: 3px 13px;
    border: 1px solid var(--line);
    border-radius: calc(var(--radius) * 1.25);
    background: var(--page);
    font-size: 0.93em;
    font-weight: 500;
    overflow-wrap: break-word;
  }
  .icon-button {
    flex: none;
    justify-content: center;
    width: var(--control);
    height: var(--control);
    padding: 0;
    border: 0;
    border-radius: calc(var(--radius) / 2);
    background: none;
    color: var(--muted);
  }
  .button:hover,
  .icon-button:hover {
    background: var(--sunken);
    color: var(--text);
  }
  .quiet {
    border-color: transparent;
    color: var(--muted);
  }
  .chat :is(.primary, [part="send"], [part="launcher"]) {
    border-color: transparent;
    background: var(--accent);
    color: var(--on-accent);
  }
  .chat :is(.primary, [part="send"], [part="launcher"]):hover {
    background: color-mix(in srgb, var(--accent) 86%, var(--text));
  }
  button:disabled,
  [aria-disabled="true"] {
    opacity: 0.4;
    cursor: default;
  }
  .buttons {
    display: flex;
    flex-wrap: wrap;
    align-items: center;
    justify-content: end;
    gap: 6px;
  }
  .field {
    width: 100%;
    min-width: 0;
    padding: 5px 10px;
    border: 0;
    border-radius: calc(var(--radius) / 2);
    background: var(--page);
    box-shadow: inset 0 0 0 1px var(--line);
    outline-offset: -2px;
  }
  .muted {
    color: var(--muted);
    font-size: 0.87em;
  }
  .file {
    display: inline-flex;
    align-items: center;
    gap: 6px;
    max-width: 100%;
  }
  .file span,
  .preview {
    overflow: hidden;
    text-overflow: ellipsis;
    white-space: nowrap;
  }
  .fields {
    display: grid;
    grid-template-columns: fit-content(35%) minmax(0, 1fr);
    align-items: baseline;
    gap: 4px 14px;
  }
  dt {
    color: var(--muted);
  }
  .value {
    white-space: pre-wrap;
  }
  .values > li + li {
    margin-top: 3px;
    padding-top: 3px;
    border-top: 1px solid var(--line);
  }
  .visually-hidden {
    position: absolute;
    width: 1px;
    height: 1px;
    overflow: hidden;
    clip-path: inset(50%);
    white-space: nowrap;
    user-select: none;
  }
  @keyframes pulse {
    50% {
      opacity: 0.3;
    }
  }
  @keyframes appear {
    from {
      opacity: 0;
      translate: 0 8px;
    }
  }
  @media (pointer: coarse) {
    .chat {
      --control: 40px;
    }
    input,
    textarea {
      font-size: max(1em, 16px);
    }
  }
  @media (prefers-reduced-motion) {
    *,
    ::before {
      animation-duration: 0s !important;
      transition: none !important;
    }
  }
  @media (forced-colors) {
    .bubble,
    .field,
    .icon-button {
      border: 1px solid;
    }
  }
`;
