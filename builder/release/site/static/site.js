// The pages work without this script. It adds the search, the copy button and the site's own address.
"use strict";

for (const placeholder of document.querySelectorAll(".index-url")) {
  placeholder.textContent = document.getElementById("simple").href;
}

// Browsers offer navigator.clipboard only over HTTPS, and a farm's own index often has none.
async function copy(element) {
  if (navigator.clipboard) return navigator.clipboard.writeText(element.textContent);
  getSelection().selectAllChildren(element);
  document.execCommand("copy");
}

for (const button of document.querySelectorAll(".command button")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await copy(button.previousElementSibling);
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
    // People paste requirements, such as name[extra]>=1.0.
    const typed = search.value.replace(/[[(<>=!~].*/, "");
    const words = typed.toLowerCase().replace(/[-_.]+/g, "-").split(/\s+/).filter(Boolean);
    for (const row of rows) row.hidden = !words.every((word) => row.dataset.name.includes(word));
    const matches = rows.filter((row) => !row.hidden).length;
    count.textContent = words.length ? `${matches} of ${total}` : total;
    if (words.length) document.getElementById("how").open = false;
    document.getElementById("no-match").hidden = matches > 0 || !words.length;
    // A link can fill in the search, so only a plain name goes into a command that people will paste.
    const isName = words.length === 1 && /^[a-z0-9][a-z0-9-]*$/.test(words[0]);
    for (const place of document.querySelectorAll(".wanted")) place.textContent = isName ? words[0] : "NAME";
  };
  search.value = new URLSearchParams(location.search).get("q") ?? search.value;
  search.addEventListener("input", () => {
    filter();
    // In the address, the search is there again after Back.
    const address = new URL(location);
    address.search = search.value ? new URLSearchParams({ q: search.value }) : "";
    history.replaceState(null, "", address);
  });
  addEventListener("pageshow", filter);
  document.getElementById("finder").hidden = false;
}
