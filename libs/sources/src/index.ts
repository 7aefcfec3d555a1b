export { ReleaseDownloader } from './release-downloader.js';
export { ReleaseLister } from './release-lister.js';
