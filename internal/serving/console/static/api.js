// Calls to Usher. The session's cookie goes with each.

/** What Usher refused, in its own words. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {string[]} [fields] The names of the fields at fault.
   */
  constructor(message, fields = []) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.fields = fields;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function reach(path, options) {
  try {
    return await fetch(path, options);
  } catch {
    throw new Refusal("Usher cannot be reached. Check your connection and try again.");
  }
}

/**
 * Calls the API and returns its JSON.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, headers = {}) {
  const response = await reach(path, {
    method,
    headers: { "Content-Type": "application/json", ...headers },
    body: body && JSON.stringify(body),
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  /** @type {{field?: string}[]} */
  const causes = answer.errors ?? [];
  throw new Refusal(answer.detail ?? `Usher answered ${response.status}.`, causes.flatMap((cause) => cause.field ?? []));
}

/**
 * Fetches a page of the console.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function fetchPage(path, options) {
  const response = await reach(path, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const main = page.getElementById("main");
  if (!main) throw new Refusal(`Usher answered ${response.status}.`);
  return { response, main, title: page.title, detail: page.getElementById("detail")?.textContent ?? "" };
}

/**
 * Yields the events of a stream. Unlike EventSource, it needs no list of their
 * names, and leaves reconnecting to the caller.
 * @param {Response} response
 */
export async function* events(response) {
  if (!response.ok || !response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop() ?? "";
    for (const frame of frames) {
      const data = /^data: (.*)$/m.exec(frame)?.[1];
      if (data) yield { name: /^event: (.*)$/m.exec(frame)?.[1], data: JSON.parse(data) };
    }
  }
}
