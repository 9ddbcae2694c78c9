// Shows the list of documents, or the one that the address names after its #.

import { $, showProblem, showStatus } from "./common.js";
import { showHome } from "./home.js";
import { showReview } from "./review.js";

let view = null;

function route() {
  view?.abort();
  view = new AbortController();
  const id = encodeURIComponent(location.hash.slice(1));
  $("home").hidden = Boolean(id);
  for (const name of ["review", "back", "actions", "search", "meter"]) $(name).hidden = !id;
  $("title").textContent = $("languages").textContent = "";
  document.title = "dempt";
  showProblem("");
  showStatus("");
  if (id) showReview(id, view.signal);
  else showHome(view.signal);
}

$("problem").lastElementChild.onclick = () => showProblem("");
addEventListener("hashchange", route);
route();
