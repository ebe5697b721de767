// Moves the token from the URL's fragment to this tab's session storage.
export function storeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token) {
    sessionStorage.token = token;
    history.replaceState(null, '', location.pathname);
  }
}

export async function callAPI(name, request = {}, signal) {
  let response;
  try {
    response = await fetch(`api/${name}`, {
      method: 'POST',
      signal,
      body: JSON.stringify(request),
      headers: { Authorization: `Bearer ${sessionStorage.token}` },
    });
  } catch {
    throw new Error('The console does not respond. Is sink console still running?');
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}
