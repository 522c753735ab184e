// The pages work without this script. It adds the search, the copy button and the site's own address.
"use strict";

for (const placeholder of document.querySelectorAll(".index-url")) {
  placeholder.textContent = document.getElementById("simple").href;
}

for (const button of navigator.clipboard ? document.querySelectorAll(".command button") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

const search = document.getElementById("search");
if (search) {
  const rows = [...document.querySelectorAll("#packages li")];
  const count = document.getElementById("count");
  const total = count.textContent;
  const filter = () => {
    const words = search.value.toLowerCase().replace(/[-_.]+/g, "-").split(/\s+/).filter(Boolean);
    for (const row of rows) row.hidden = !words.every((word) => row.dataset.name.includes(word));
    const matches = rows.filter((row) => !row.hidden).length;
    count.textContent = words.length ? `${matches} of ${total}` : total;
    document.getElementById("no-match").hidden = matches > 0 || !words.length;
    // A link can fill in the search, so only a plain name goes into a command that people will paste.
    const isName = words.length === 1 && /^[a-z0-9][a-z0-9-]*$/.test(words[0]);
    for (const place of document.querySelectorAll(".wanted")) place.textContent = isName ? words[0] : "NAME";
  };
  search.value = new URLSearchParams(location.search).get("q") ?? search.value;
  search.addEventListener("input", filter);
  addEventListener("pageshow", filter);
  document.getElementById("finder").hidden = false;
}
