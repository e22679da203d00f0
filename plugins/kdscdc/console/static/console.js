// Airflow's UI shows the console in a frame of its own origin.
const host = window.parent;
const root = new URL("..", document.currentScript.src).href;

function followTheme() {
  const theme = ["dark", "light"].find((name) => host.document.documentElement.classList.contains(name));
  document.documentElement.style.colorScheme = theme ?? localStorage.getItem("theme")?.match(/^(dark|light)$/)?.[0] ?? "";
}

// A browser forgets a frame's own history once Airflow removes the frame. So the frame makes none: each of its pages is
// an entry of Airflow's, with the page's address after the #. Back, Reload and a copied address then all find it.
function keepHistoryInHost() {
  const hostPath = host.location.pathname;
  const inHost = (address) => `${hostPath}${host.location.search}#${address.slice(root.length)}`;
  const wanted = () => new URL(root + host.location.hash.slice(1)).href;

  function show(address) {
    frameElement.dataset.asked = address;
    const [page, here] = [address, location.href].map((each) => each.split("#")[0]);
    page === here ? location.reload() : location.replace(address);
  }

  function visit(address) {
    if (address !== location.href) host.history.pushState(host.history.state, "", inHost(address));
    show(address);
  }

  function followHost() {
    const isOther = host.location.pathname === hostPath && wanted().startsWith(root) && wanted() !== location.href;
    // What was asked for may have led here by a redirect.
    if (isOther && wanted() !== (frameElement.dataset.asked ?? root)) show(wanted());
    else if (isOther) host.history.replaceState(host.history.state, "", inHost((frameElement.dataset.asked = location.href)));
  }

  followHost();
  addEventListener("pageshow", () => host.addEventListener("popstate", followHost));
  addEventListener("pagehide", () => host.removeEventListener("popstate", followHost));
  host.addEventListener("popstate", followHost);

  document.addEventListener("submit", (event) => {
    event.preventDefault();
    visit(`${event.target.action}?${new URLSearchParams(new FormData(event.target))}`);
  });

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link) return;
    event.preventDefault();
    const isOurs = link.href.startsWith(root);
    const inNewTab = event.ctrlKey || event.metaKey || event.shiftKey;
    if (isOurs && !inNewTab) return visit(link.href);
    // The frame may neither leave itself nor open a tab, so Airflow's document follows the link.
    const twin = host.document.createElement("a");
    twin.href = isOurs ? inHost(link.href) : link.href;
    twin.target = inNewTab ? "_blank" : "_self";
    twin.click();
  });
}

followTheme();
new MutationObserver(followTheme).observe(host.document.documentElement, { attributeFilter: ["class"] });
if (host !== window) keepHistoryInHost();
