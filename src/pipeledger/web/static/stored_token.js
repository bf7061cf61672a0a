// Copies the host application's token to a short-lived cookie. web/stored_token.py says why.
"use strict";

{
  const { cookie, root, signIn } = document.currentScript.dataset;
  const copy = () => {
    const token = localStorage.getItem("token");
    const secure = location.protocol === "https:" ? "; Secure" : "";
    document.cookie = `${cookie}=${token ?? ""}; Path=${root}/; Max-Age=${token ? 15 : 0}; SameSite=Lax${secure}`;
    return token;
  };
  const token = copy();
  setInterval(copy, 5000);
  addEventListener("storage", copy);
  addEventListener("focus", copy);

  // Only the page that stands in for the wanted one has this. Without the cookie it would reload for ever.
  if (signIn && !token) location.replace(signIn);
  else if (signIn && document.cookie.includes(`${cookie}=`)) location.reload();
}
