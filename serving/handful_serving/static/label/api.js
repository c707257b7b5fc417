// The calls to `handful label`. The page's own path holds the token, so relative paths carry it too.

import { markFailed } from "../ui/cards.js";
import { h } from "../ui/dom.js";
import { call } from "../ui/http.js";

// Undo takes back this tab's own steps. A reload keeps the name, and a new tab gets another.
sessionStorage.author ??= `page ${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;

const address = (route, query) => `api/${route}?${new URLSearchParams({ author: sessionStorage.author, ...query })}`;

export const get = async (route, query) => (await call(address(route, query))).json();

export const send = (route, query, body) => call(address(route, query), { method: "POST", body });

export const post = async (route, fields) => (await send(route, {}, JSON.stringify(fields))).json();

/** The server gives only the `version` of the file that the card is about. */
export function picture({ name, version }, { large = false } = {}) {
  const src = `image?${new URLSearchParams({ name, version, size: large ? "large" : "small" })}`;
  const onerror = ({ target }) => markFailed(target);
  return h("img", { loading: "lazy", decoding: "async", draggable: "false", alt: large ? name : "", src, onerror });
}
