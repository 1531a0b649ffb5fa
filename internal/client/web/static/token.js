// The token, and how a new tab gets it.
//
// It lives in sessionStorage, which belongs to one tab. localStorage would keep it
// for whichever program listens on this port next. A link that is opened in a new
// tab starts with nothing, so it asks the open tabs over a BroadcastChannel. Any
// page of this origin could do that, if it knew the channel's name. The name is
// therefore random, and travels in the address as ?tabs=NAME, which every link keeps.

const patience = 3000; // ms for another tab to answer

export const token = () => sessionStorage.token;

// takeToken moves the token out of the address bar, and so out of the history.
export function takeToken() {
  const given = location.hash.match(/^#token=(\w+)$/)?.[1];
  if (!given) return false;
  sessionStorage.token = given;
  history.replaceState(null, "", `/?tabs=${crypto.randomUUID()}`);
  return true;
}

// shareToken gets the token from another tab if this one has none. From then on
// it hands the token out, but only while mayShare says that the dashboard takes it.
export async function shareToken(mayShare) {
  const name = new URLSearchParams(location.search).get("tabs");
  if (!name) return;
  const channel = new BroadcastChannel(name);
  await new Promise((done) => {
    channel.onmessage = ({ data }) => {
      if (data.wanted && token() && mayShare()) channel.postMessage({ token: token() });
      if (data.token && !token()) done((sessionStorage.token = data.token));
    };
    if (token()) return done();
    channel.postMessage({ wanted: true });
    setTimeout(done, patience);
  });
}
