// What the page's `renderers` draw. It goes in the page's own DOM, so that the page's CSS styles it, and is
// shown in the conversation through a slot.

import { h } from "./dom.js";

export class RenderedCalls {
  #host;
  /** By slot, the child of the host that fills it. */
  #holders = new Map();
  #count = 0;

  constructor(host) {
    this.#host = host;
  }

  /** The slot that shows the call, which is `slot` if the call had one; or null if no renderer draws it. */
  draw(call, slot) {
    const renderers = this.#host.renderers ?? {};
    let drawn;
    try {
      drawn = Object.hasOwn(renderers, call.name) ? renderers[call.name](call) : null;
    } catch (error) {
      reportError(error);
    }
    if (!drawn) return null;
    slot ??= h("slot", { name: `call-${++this.#count}` });
    if (!this.#holders.has(slot))
      this.#holders.set(slot, this.#host.appendChild(h("div", { slot: slot.name })));
    this.#holders.get(slot).replaceChildren(drawn);
    return slot;
  }

  /** Remove what was drawn for calls that are no longer shown. */
  sweep() {
    for (const [slot, holder] of this.#holders) {
      if (slot.isConnected) continue;
      holder.remove();
      this.#holders.delete(slot);
    }
  }
}
