// An answer's Markdown.

import { css } from "./base.js";

export const PROSE_STYLES = css`
  .prose :is(p, ul, ol, blockquote, hr, .code, .table) {
    margin: 0.7em 0;
  }
  .prose :is(h1, h2, h3, h4, h5, h6) {
    margin: 1.1em 0 0.4em;
    font-size: 1em;
    font-weight: 650;
    line-height: 1.3;
  }
  .prose h1 {
    font-size: 1.4em;
  }
  .prose h2 {
    font-size: 1.22em;
  }
  .prose h3 {
    font-size: 1.08em;
  }
  .prose > :first-child,
  .prose blockquote > :first-child {
    margin-top: 0;
  }
  .prose > :last-child,
  .prose blockquote > :last-child {
    margin-bottom: 0;
  }
  .prose :is(ul, ol) {
    padding-inline-start: 1.6em;
  }
  .prose li,
  .prose li > :is(ul, ol) {
    margin: 0.2em 0;
  }
  .prose li::marker {
    color: var(--muted);
  }
  .prose ul > li:has(> input, > p > input) {
    margin-inline-start: -1.2em;
    list-style: none;
  }
  .prose strong {
    font-weight: 650;
  }
  .prose a {
    color: var(--accent);
    text-underline-offset: 2px;
  }
  .image-link::after {
    content: " ↗";
  }
  .prose :not(pre) > code,
  .question code {
    padding: 0.12em 0.36em;
    border-radius: 5px;
    background: var(--sunken);
  }
  .prose blockquote {
    padding-inline-start: 14px;
    border-inline-start: 3px solid var(--line);
    color: var(--muted);
  }
  .prose hr {
    border: 0;
    border-top: 1px solid var(--line);
  }
  .code {
    border-radius: calc(var(--radius) * 0.75);
    background: var(--sunken);
  }
  .code-header {
    display: flex;
    align-items: center;
    justify-content: space-between;
    padding: 2px 4px 0 14px;
    color: var(--muted);
    font-size: 0.8em;
  }
  .code svg {
    width: 15px;
  }
  .code pre {
    padding: 0 14px 12px;
    overflow-x: auto;
    tab-size: 4;
  }
  .code code {
    font: inherit;
  }
  .table {
    overflow-x: auto;
  }
  table {
    min-width: 100%;
    border-collapse: collapse;
    color: inherit;
    font: inherit;
    font-size: 0.93em;
    overflow-wrap: normal;
  }
  th,
  td {
    padding-block: 6px;
    padding-inline: 0 16px;
    border-bottom: 1px solid var(--line);
    text-align: start;
    vertical-align: top;
  }
  th {
    font-weight: 600;
  }
  .left {
    text-align: left;
  }
  .center {
    text-align: center;
  }
  .right {
    text-align: right;
  }
`;
