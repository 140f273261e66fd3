//! Scripts send their token as `Bearer`. A browser sends it as the password of `Basic`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ringcache_auth::{Authenticator, Caller, Peer};

/// Someone who is not known is anonymous, with no rights. A wrong token is refused.
pub(crate) struct HttpCaller(pub Caller);

impl<S: Sync> FromRequestParts<S> for HttpCaller {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Response> {
        let authenticator: &Arc<Authenticator> =
            request.extensions.get().expect("http::serve to add the authenticator");
        let peer: Peer = *request.extensions.get().expect("http::serve to add the peer");
        if !authenticator.authenticates() && !request.headers.get(HOST).is_none_or(is_own_name) {
            return match peer {
                Peer::LocalTcp { address, .. } if address.ip().to_canonical().is_loopback() => {
                    let advice = "the Host is not this server's: use localhost or its address\n";
                    Err((StatusCode::FORBIDDEN, advice).into_response())
                }
                // Monitoring knows a node by names that the node does not.
                _ => Ok(Self(Caller::anonymous(peer))),
            };
        }
        let token = request.headers.get(AUTHORIZATION).and_then(token_in).unwrap_or_default();
        let caller = authenticator.identify_http(peer, &token).await;
        caller.map(Self).map_err(|failure| challenge(&failure.message))
    }
}

/// Makes a browser ask for a token, which it then sends with every request to this port.
pub(crate) async fn login(HttpCaller(caller): HttpCaller) -> Response {
    if caller.is_admin() {
        Redirect::to("./").into_response()
    } else {
        challenge("sign in with any name, and an admin's token as the password")
    }
}

/// A web page can point its own name at this port, and so ask with the rights of the browser's user.
fn is_own_name(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_end_matches('.');
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || whoami::hostname().is_ok_and(|own| own.eq_ignore_ascii_case(name))
    })
}

fn challenge(reason: &str) -> Response {
    let scheme = [(WWW_AUTHENTICATE, "Basic realm=\"ringcache\", charset=\"UTF-8\"")];
    (StatusCode::UNAUTHORIZED, scheme, format!("{reason}\n")).into_response()
}

fn token_in(header: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, value) = str::from_utf8(header.as_bytes()).ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return Some(value.trim().into());
    }
    let pair = String::from_utf8(BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
    Some(pair.split_once(':')?.1.trim().into())
}
