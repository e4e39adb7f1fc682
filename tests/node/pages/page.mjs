const MAX_REQUESTS = 20;

/** What both kinds of page share: their tools, and a record of their traffic. */
export class Page {
  ran = [];
  requests = 0;
  bodies = [];
  error = null;

  /** `tools` maps a name to `{output}` or `{error}`, or to null for a tool that `answer` finishes. */
  constructor({ tools, token }) {
    this.tools = tools;
    this.headers = token ? { Authorization: `Bearer ${token}` } : {};
  }

  fetch = async (url, init) => {
    if (++this.requests > MAX_REQUESTS) throw new Error("the client posts in a loop");
    const response = await fetch(url, init);
    if (response.status !== 200) return response;
    const [index, decoder] = [this.bodies.push("") - 1, new TextDecoder()];
    const copy = new TransformStream({
      transform: (bytes, out) => {
        this.bodies[index] += decoder.decode(bytes, { stream: true });
        out.enqueue(bytes);
      },
    });
    return new Response(response.body.pipeThrough(copy), response);
  };

  run(name, args) {
    this.ran.push([name, args]);
    return this.tools[name];
  }

  state() {
    const { ran, requests, bodies, error } = this;
    return { ran, requests, bodies, error };
  }
}
