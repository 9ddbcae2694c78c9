// What both views use: elements, calls to the server, and messages. Text is never parsed as HTML.

export const $ = (id) => document.getElementById(id);

export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** A failed call. `status` is 0 if the server did not answer. */
export class CallError extends Error {
  constructor(status, body) {
    super(body.error ?? `The server answered with status ${status}.`);
    Object.assign(this, { status, body });
  }
}

let login = null;

function askForKey(message) {
  login ??= new Promise((resolve) => {
    $("login-problem").textContent = localStorage.apiKey ? message : "";
    $("login").onclose = () => {
      localStorage.apiKey = $("key").checkValidity() ? $("key").value : "";
      login = null;
      resolve();
    };
    $("login").showModal();
  });
  return login;
}

async function send(path, { method = "GET", body, signal } = {}) {
  const headers = localStorage.apiKey ? { Authorization: `Bearer ${localStorage.apiKey}` } : {};
  const isJson = body && !(body instanceof FormData);
  if (isJson) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(`api/${path}`, { method, headers, signal, body: isJson ? JSON.stringify(body) : body });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new CallError(0, { error: "The server does not answer." });
  }
  if (response.ok) return response;
  const error = new CallError(response.status, await response.json().catch(() => ({})));
  if (response.status !== 401) throw error;
  await askForKey(error.message);
  return send(path, { method, body, signal });
}

export async function call(path, options) {
  const response = await send(path, options);
  return response.status === 204 ? null : response.json();
}

export async function download(path) {
  const response = await send(path);
  const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  // Without a type, the browser cannot show the file as a page of this site.
  const blob = new Blob([await response.blob()], { type: "application/octet-stream" });
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function showProblem(message) {
  $("problem").firstElementChild.textContent = message;
  $("problem").hidden = !message;
}

export function showStatus(message) {
  $("connection").textContent = message;
  $("connection").hidden = !message;
}

/** Wraps an event's handler so that its failure is shown. */
export const reporting = (handler) => async (event) => {
  showProblem("");
  try {
    await handler(event);
  } catch (error) {
    showProblem(error.message);
  }
};

/** Calls `refresh` until `signal` aborts. It returns how many milliseconds to wait. */
export async function poll(refresh, signal) {
  while (!signal.aborted) {
    let wait = 1000;
    try {
      wait = await refresh();
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 404) {
        showStatus("");
        return showProblem(error.message);
      }
      showStatus(`${error.message} Trying again …`);
    }
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
}
