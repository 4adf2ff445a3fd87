"""What a model call or one of our tools is given, and where slow work runs."""
