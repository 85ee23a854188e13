//! The pages, from inside the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use include_dir::{Dir, include_dir};

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../console/web");

pub fn router() -> Router {
    add(Router::new(), &FILES)
}

fn add(router: Router, folder: &'static Dir<'static>) -> Router {
    folder.files().fold(folder.dirs().fold(router, add), |router, file| {
        let path = format!("/{}", file.path().display());
        let kind = match path.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => return router,
        };
        let serve = async move || ([(CONTENT_TYPE, kind)], file.contents());
        router.route(path.trim_end_matches("index.html"), get(serve))
    })
}
