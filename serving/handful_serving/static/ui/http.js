/** `fetch`, failing with the server's own words and its error's `code`. Paths are relative, to work under a prefix. */
export async function call(path, options = {}) {
  const response = await fetch(path, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw Object.assign(new Error("The server cannot be reached. Is it still running?"), { code: "unreachable" });
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  const code = error?.code ?? (response.status > 500 ? "unreachable" : undefined); // as a proxy answers for it
  throw Object.assign(new Error(error?.message ?? `The server answered ${response.status}.`), { code });
}
