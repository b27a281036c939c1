// The server's HTTP routes, and the token that they may need.
// Addresses are relative to the page, since the app may be mounted under a prefix.

// Two games on one site may have different tokens.
const KEY = `enliven-token ${location.pathname}`;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(KEY);

export const keepToken = (text) => sessionStorage.setItem(KEY, text);

/** Moves `#token=…` out of the address, where it would be bookmarked or shared. */
export function takeTokenFromAddress() {
  const given = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!given) return false;
  history.replaceState(null, "", location.pathname);
  // Not URLSearchParams, which would read the + in a base64 token as a space.
  keepToken(given.replace(/%([0-7][0-9a-f])/gi, (it) => decodeURIComponent(it)));
  return true;
}

export const beingPath = (name, rest = "") => `/beings/${encodeURIComponent(name)}${rest}`;

/** A path with its query, for the zone that the page's own address names. */
export function inZone(path, query) {
  const zone = new URLSearchParams(location.search).get("zone");
  return `${path}?${new URLSearchParams(zone === null ? query : { ...query, zone })}`;
}

/** Throws a `Refusal`, whose status is 0 if there was no answer. */
export async function request(method, path, body) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  try {
    if (token()) headers.set("Authorization", `Bearer ${token()}`);
  } catch {
    throw new Refusal(401, "No header can hold that token.");
  }
  let response, text;
  try {
    const signal = AbortSignal.timeout(20_000);
    response = await fetch(`v1${path}`, { method, headers, body: JSON.stringify(body), signal });
    text = await response.text();
  } catch {
    throw new Refusal(0, "The server didn't answer.");
  }
  const data = text && response.headers.get("Content-Type")?.includes("json") && JSON.parse(text);
  if (response.ok) return data;
  throw new Refusal(response.status, data?.message ?? `The server answered ${response.status}.`);
}

export const get = (path) => request("GET", path);

/**
 * Runs `work` again and again while the page is visible, and never twice at once.
 * Returns a function that asks for a run now.
 */
export function poll(milliseconds, work) {
  let timer, isBusy = false, isOwed = false;
  async function run() {
    isOwed = isBusy;
    if (isBusy) return;
    clearTimeout(timer);
    isBusy = true;
    try {
      if (!document.hidden) await work();
    } catch (error) {
      // The socket tells of a server or a being that has gone.
      if (!(error instanceof Refusal)) throw error;
    } finally {
      isBusy = false;
      timer = setTimeout(run, isOwed ? 0 : milliseconds);
    }
  }
  timer = setTimeout(run);
  return run;
}
